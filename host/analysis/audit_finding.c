#include "host/analysis/audit_finding.h"

#include <stdlib.h>

const char *audit_check_get_name(enum audit_check_id check_id)
{
    static const char *const names[] = {
        [AUDIT_CHECK_CLOCK] = "clock",       [AUDIT_CHECK_COUNTER] = "counter",
        [AUDIT_CHECK_COVERAGE] = "coverage", [AUDIT_CHECK_STEADINESS] = "steadiness",
        [AUDIT_CHECK_BURSTS] = "bursts",     [AUDIT_CHECK_AGREEMENT] = "agreement",
        [AUDIT_CHECK_BEAM_OFF] = "beam_off", [AUDIT_CHECK_PILE_UP] = "pile_up",
    };
    return names[check_id];
}

const char *audit_result_get_name(enum audit_result result)
{
    static const char *const names[] = {
        [AUDIT_RESULT_OK] = "ok",
        [AUDIT_RESULT_UNTESTED] = "untested",
        [AUDIT_RESULT_WARNING] = "warning",
    };
    return names[result];
}

bool audit_findings_has_warning(const struct audit_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].result == AUDIT_RESULT_WARNING)
            return true;
    return false;
}

static json_t *format_finding(const struct audit_finding *finding)
{
    json_t *json = json_object();
    json_object_set_new(json, "check", json_from_text(audit_check_get_name(finding->check_id)));
    json_object_set_new(json, "result", json_from_text(audit_result_get_name(finding->result)));
    json_object_set_new(json, "text", json_from_text(finding->text));
    json_object_set_new(json, "command", json_from_text(finding->command));
    return json;
}

json_t *audit_findings_format_all(const struct audit_findings *findings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < findings->count; i++)
        json_array_append_new(array, format_finding(&findings->items[i]));
    return array;
}

json_t *audit_findings_format_warnings(const struct audit_findings *findings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].result == AUDIT_RESULT_WARNING)
            json_array_append_new(array, format_finding(&findings->items[i]));
    return array;
}

void audit_findings_close(struct audit_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->items[i].text);
        free(findings->items[i].command);
    }
    free(findings->items);
}
