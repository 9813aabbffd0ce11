#include "host/report/html.h"

#include "common/format/escape.h"

#include <string.h>

const char html_stylesheet[] = {
#embed "style.css" suffix(, 0)
};

void html_write_template_array(FILE *out, const char *markup, const char *const *arguments)
{
    for (const char *placeholder = strstr(markup, "{}"); placeholder; placeholder = strstr(markup, "{}")) {
        const char *argument = *arguments++;
        fwrite(markup, 1, placeholder - markup, out);
        escape_html(out, argument ? argument : "");
        markup = placeholder + strlen("{}");
    }
    fputs(markup, out);
}
