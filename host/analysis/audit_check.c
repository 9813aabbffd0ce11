#include "host/analysis/audit_check.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>

void audit_check_add_warning(struct audit_check *check, const struct series *series, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = text_format_va_list(format, values);
    va_end(values);
    if (series) {
        json_auto_t *workload = series_format_workload(series);
        char *prefixed_text = text_format("%s %s: %s", series->board_name, json_string_value(workload), text);
        free(text);
        text = prefixed_text;
    }
    *APPEND(check->findings->items, check->findings->count) =
        (struct audit_finding){.check_id = check->id, .result = AUDIT_RESULT_WARNING, .text = text};
}

void audit_check_suggest_command(struct audit_check *check, const struct dataset_campaign *campaign, const char *format,
                                 ...)
{
    assert(check->findings->count > 0);
    struct audit_finding *warning = &check->findings->items[check->findings->count - 1];
    assert(warning->result == AUDIT_RESULT_WARNING && !warning->command);

    va_list values;
    va_start(values, format);
    char *arguments = text_format_va_list(format, values);
    va_end(values);
    char *quoted_path = text_quote_for_shell(campaign->path);
    warning->command = text_format("beamrig %s --db %s", arguments, quoted_path);
    free(quoted_path);
    free(arguments);
}
