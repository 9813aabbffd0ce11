#include "host/store/alerts.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "host/beam/timezone.h"

#include <assert.h>
#include <string.h>

static const char *const alert_kind_names[] = {
    [ALERT_UNKNOWN] = "unknown",
    [ALERT_RECOVERY] = "recovery",
    [ALERT_WORKLOAD] = "workload",
    [ALERT_SWITCH] = "switch",
    [ALERT_OUTAGE] = "outage",
    [ALERT_AGENTLESS] = "agentless",
    [ALERT_SURVIVOR] = "survivor",
    [ALERT_CLOCK] = "clock",
    [ALERT_DATABASE] = "database",
    [ALERT_BACKUP] = "backup",
    [ALERT_BEAM] = "beam",
    [ALERT_COUNTS] = "counts",
    [ALERT_IDLE] = "idle",
    [ALERT_POSITION] = "position",
    [ALERT_DISK] = "disk",
    [ALERT_DESTINATION] = "destination",
    [ALERT_RATE] = "rate",
    [ALERT_TARGET] = "target",
    [ALERT_UNREACHABLE] = "unreachable",
};

struct alert_key alert_key_format(enum alert_kind kind, const char *qualifier)
{
    assert(kind < COUNT_OF(alert_kind_names));
    struct alert_key key;
    if (qualifier)
        snprintf(key.text, sizeof key.text, "%s:%s", alert_kind_names[kind], qualifier);
    else
        snprintf(key.text, sizeof key.text, "%s", alert_kind_names[kind]);
    return key;
}

/* Returns the kind that the part of `key` before any qualifier names. */
static enum alert_kind parse_kind(const char *key)
{
    size_t length = strcspn(key, ":");
    for (size_t i = 0; i < COUNT_OF(alert_kind_names); i++)
        if (strlen(alert_kind_names[i]) == length && strncmp(key, alert_kind_names[i], length) == 0)
            return (enum alert_kind)i;
    return ALERT_UNKNOWN;
}

json_t *alert_format_json(const struct alert *alert)
{
    return JSON_OBJECT({"key", json_from_text(alert->key.text)},
                       {"dut", json_from_text(alert->board[0] ? alert->board : nullptr)},
                       {"text", json_from_text(alert->text)}, {"good", json_boolean(alert->kind == ALERT_TARGET)},
                       {"since", json_from_text(clock_format_utc(alert->since_us).text)});
}

bool alert_parse_json(struct alert *alert, const json_t *json, struct error *err)
{
    const char *key, *text, *since;
    json_error_t json_error;
    if (json_unpack_ex((json_t *)json, &json_error, 0, "{s:s, s:s, s:s}", "key", &key, "text", &text, "since", &since))
        return fail(err, "invalid alert: %s", json_error.text);
    *alert = (struct alert){.kind = parse_kind(key)};
    if (!timezone_parse_time(since, false, &alert->since_us, err))
        return fail_with_context(err, "invalid field 'since' of the alert '%s'", key);
    snprintf(alert->key.text, sizeof alert->key.text, "%s", key);
    snprintf(alert->board, sizeof alert->board, "%s", json_get_text_or(json, "dut", ""));
    alert->text = text_copy(text);
    return true;
}

void alert_list_append(struct alert_list *list, const struct alert *alert)
{
    struct alert *copy = APPEND(list->items, list->count);
    *copy = *alert;
    copy->text = text_copy(alert->text);
}

const struct alert *alert_list_find(const struct alert_list *list, const char *board, const char *key)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].board, board) == 0 && strcmp(list->items[i].key.text, key) == 0)
            return &list->items[i];
    return nullptr;
}

void alert_list_remove(struct alert_list *list, const struct alert *alert)
{
    size_t index = (size_t)(alert - list->items);
    assert(index < list->count);
    free(list->items[index].text);
    list->count--;
    memmove(&list->items[index], &list->items[index + 1], (list->count - index) * sizeof *list->items);
}

struct alert_list alert_list_copy(const struct alert_list *list)
{
    struct alert_list copy = {};
    for (size_t i = 0; i < list->count; i++)
        alert_list_append(&copy, &list->items[i]);
    return copy;
}

void alert_list_free(struct alert_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].text);
    free(list->items);
    *list = (struct alert_list){};
}

json_t *alert_list_format_json(const struct alert_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, alert_format_json(&list->items[i]));
    return array;
}
