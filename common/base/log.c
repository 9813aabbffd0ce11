#include "common/base/log.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdarg.h>

void log_line(const char *prefix, const char *format, ...)
{
    char line[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);

    flockfile(stderr);
    fprintf(stderr, "%s %s", clock_format_utc(clock_get_utc_us()).text, prefix);
    text_write_printable(stderr, line);
    fputc('\n', stderr);
    funlockfile(stderr);
}
