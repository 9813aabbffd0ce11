/* Writes untrusted text to a stream, escaped so that the output format never interprets it as markup. */
#pragma once

#include <stdio.h>

/* For HTML and SVG, between tags or in a double-quoted attribute. */
void escape_html(FILE *out, const char *text);
void escape_markdown(FILE *out, const char *text);
void escape_latex(FILE *out, const char *text);
/* Writes a whole cell, quoted if necessary. A cell that a spreadsheet would evaluate as a formula is prefixed with an
 * apostrophe. */
void escape_csv(FILE *out, const char *text);
