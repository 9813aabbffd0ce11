#include "host/store/event_types.h"

#include <assert.h>
#include <string.h>

const char *const rate_class_names[] = {
    [EVENT_CLASS_SDC] = "sdc",
    [EVENT_CLASS_CRITICAL_SDC] = "critical_sdc",
    [EVENT_CLASS_DUE] = "due",
    [RATE_CLASS_COUNT] = nullptr,
};

static const char *const exclusion_reason_names[] = {
    [EXCLUSION_REASON_NONE] = nullptr,
    [EXCLUSION_REASON_REPEAT] = "repeat",
    [EXCLUSION_REASON_FOLLOW_UP] = "follow_up",
    [EXCLUSION_REASON_HARNESS] = "harness",
    [EXCLUSION_REASON_BEAM_OFF] = "beam_off",
    [EXCLUSION_REASON_UNKNOWN_BEAM] = "unknown_beam",
    [EXCLUSION_REASON_OPERATOR] = "excluded",
    [EXCLUSION_REASON_WITHIN_TOLERANCE] = "within_tolerance",
    [EXCLUSION_REASON_UNKNOWN_END] = "unknown_end",
    [EXCLUSION_REASON_MASKED] = "masked",
    [EXCLUSION_REASON_CORRECTED] = "corrected",
    [EXCLUSION_REASON_OTHER] = "other",
};

/* Returns the spelling in the column `events.class`. `rate_class_names` is indexed by enum event_class, but holds only
 * the classes that have a rate, so the others are spelled here. */
const char *event_class_get_name(enum event_class event_class)
{
    switch (event_class) {
    case EVENT_CLASS_SDC:
    case EVENT_CLASS_CRITICAL_SDC:
    case EVENT_CLASS_DUE:
        return rate_class_names[event_class];
    case EVENT_CLASS_FLIP:
        return "flip";
    case EVENT_CLASS_UNKNOWN:
        break;
    }
    return "unknown";
}

enum event_class event_class_parse(const char *name)
{
    if (!name)
        return EVENT_CLASS_UNKNOWN;
    for (enum event_class event_class = EVENT_CLASS_SDC; event_class < EVENT_CLASS_UNKNOWN; event_class++)
        if (strcmp(name, event_class_get_name(event_class)) == 0)
            return event_class;
    return EVENT_CLASS_UNKNOWN;
}

const char *exclusion_reason_get_name(enum exclusion_reason reason)
{
    assert(reason <= EXCLUSION_REASON_OTHER);
    return exclusion_reason_names[reason];
}

enum exclusion_reason exclusion_reason_parse(const char *name)
{
    if (!name || !*name)
        return EXCLUSION_REASON_NONE;
    for (enum exclusion_reason reason = EXCLUSION_REASON_REPEAT; reason < EXCLUSION_REASON_OTHER; reason++)
        if (strcmp(name, exclusion_reason_names[reason]) == 0)
            return reason;
    return EXCLUSION_REASON_OTHER;
}
