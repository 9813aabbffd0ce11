/* The HTML fragments and the template function that the report and the status page share. */
#pragma once

#include <stdio.h>

#define HTML_PREAMBLE                                                                                                  \
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">"                                                      \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"

/* The contents of style.css. */
extern const char html_stylesheet[];

/* Writes `markup` with each "{}" replaced by the next argument, which is a string that is escaped for HTML. A nullptr
 * argument is written as the empty string. `markup` itself is not escaped, so it must not contain user input. */
#define html_write_template(out, markup, ...)                                                                          \
    html_write_template_array((out), (markup), (const char *const[]){"" __VA_OPT__(, ) __VA_ARGS__} + 1)
/* The same, with an array that has one string for each "{}". */
void html_write_template_array(FILE *out, const char *markup, const char *const *arguments);
