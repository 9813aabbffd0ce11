#include "common/format/escape.h"

#include "common/base/text.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

/* Writes each of `special_characters` with the printf format `escape_format`, and other control characters as spaces.
 */
static void write_escaped(FILE *out, const char *text, const char *special_characters, const char *escape_format)
{
    for (; *text; text++) {
        if (strchr(special_characters, *text))
            fprintf(out, escape_format, *text);
        else
            fputc(iscntrl((unsigned char)*text) ? ' ' : *text, out);
    }
}

void escape_html(FILE *out, const char *text)
{
    write_escaped(out, text, "&<>\"'\n", "&#%d;");
}

void escape_markdown(FILE *out, const char *text)
{
    write_escaped(out, text, "\\`*_[]<>|&~$#!", "\\%c");
}

void escape_latex(FILE *out, const char *text)
{
    static const char special_characters[] = "\\~^<>|[";
    static const char *const commands[] = {"\\textbackslash{}",
                                           "\\textasciitilde{}",
                                           "\\textasciicircum{}",
                                           "\\textless{}",
                                           "\\textgreater{}",
                                           "\\textbar{}",
                                           "{[}"};
    for (; *text; text++) {
        const char *found = strchr(special_characters, *text);
        if (found)
            fputs(commands[found - special_characters], out);
        else
            write_escaped(out, (const char[]){*text, '\0'}, "#$%&_{}", "\\%c");
    }
}

void escape_csv(FILE *out, const char *text)
{
    bool is_formula = *text && strchr("=+-@\t\r", *text);
    char *cell = text_format("%s%s", is_formula ? "'" : "", text);
    if (strpbrk(cell, ",;\"\t\r\n"))
        csv_fwrite(out, cell, strlen(cell));
    else
        fputs(cell, out);
    free(cell);
}
