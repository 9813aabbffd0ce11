#include "common/cli/progress_bar.h"

#include <stdio.h>
#include <unistd.h>

void progress_bar_update(const char *label, double done, double total)
{
    static const char bar[] = "##############################";
    constexpr int WIDTH = sizeof bar - 1;
    if (!isatty(STDERR_FILENO))
        return;
    if (done < total)
        fprintf(stderr, "\r%.40s [%-*.*s] %2d%%", label, WIDTH, (int)(WIDTH * done / total), bar,
                (int)(100 * done / total));
    else
        fputs("\r\033[K", stderr);
    fflush(stderr);
}

void progress_bar_clear(void)
{
    progress_bar_update("", 1, 1);
}
