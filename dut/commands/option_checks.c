#include "dut/commands/option_checks.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

bool option_check_output_path(const char *path, struct error *err)
{
    if (path_is_directory(path))
        return fail(err, "output path '%s' is a directory; specify a file name", path);
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    (void)atomic_file_close(&file, false, err); /* discards the temporary file */
    return true;
}

bool option_parse_choices(const char *option_name, const char *text, const char *const *choices, bool *is_selected,
                          struct error *err)
{
    char *copy = text_copy(text);
    bool ok = true;
    for (char *remaining = copy; ok && remaining;) {
        const char *item = strsep(&remaining, ",");
        const int index = text_find_choice(item + strspn(item, " "), choices);
        if (index >= 0)
            is_selected[index] = true;
        else
            ok = fail(err, "each comma-separated item of --%s must be %s, not '%s'", option_name,
                      text_join_choices(choices).text, item);
    }
    free(copy);
    return ok;
}
