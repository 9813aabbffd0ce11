#include "host/power/outlet_control.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/power/switch_request.h"

#include <assert.h>
#include <string.h>

/* Switching on gets more attempts, because a board that stays off loses beam time until someone intervenes. */
static constexpr int MAX_OFF_ATTEMPTS = 3;
static constexpr int MAX_ON_ATTEMPTS = 8;
static constexpr int INITIAL_BACKOFF_MS = 250;
static constexpr int MAX_BACKOFF_MS = 8000;

bool outlet_read_state(const struct outlet *outlet, enum outlet_state *state, struct error *err)
{
    const struct switch_driver *driver = switch_driver_find(outlet->switch_type);
    const char *request = driver ? driver->state_request : outlet->state_request;
    bool is_state_optional = driver && driver->is_state_optional;
    *state = OUTLET_UNKNOWN;
    if (!request)
        return true;

    struct switch_response response;
    if (!switch_request_send(outlet, request, &response, err))
        return is_state_optional && response.http_status == 404;
    if (driver)
        *state = driver->parse_state(response.body, outlet->number);
    else
        *state = strstr(response.body, outlet->on_text) ? OUTLET_ON : OUTLET_OFF;
    return *state != OUTLET_UNKNOWN || is_state_optional ||
           fail(err,
                "the response of the switch has no state for outlet %d; check the board's 'outlet', and that the "
                "switch is of type '%s'",
                outlet->number, outlet->switch_type);
}

static const char *get_set_request(const struct outlet *outlet, enum outlet_state state)
{
    const struct switch_driver *driver = switch_driver_find(outlet->switch_type);
    if (driver)
        return state == OUTLET_ON ? driver->on_request : driver->off_request;
    return state == OUTLET_ON ? outlet->on_request : outlet->off_request;
}

/* Sends one request to change the state, and reads the state back if the switch supports that. */
static bool try_set_state(const struct outlet *outlet, enum outlet_state requested_state, struct error *err)
{
    struct switch_response response;
    enum outlet_state state;
    if (!switch_request_send(outlet, get_set_request(outlet, requested_state), &response, err) ||
        !outlet_read_state(outlet, &state, err))
        return false;
    return state == requested_state || state == OUTLET_UNKNOWN ||
           fail(err, "the switch reports that the outlet is still %s", state == OUTLET_ON ? "on" : "off");
}

/* Calls try_set_state until it succeeds or the attempts are exhausted, with exponential backoff. */
static bool set_state_with_retries(const struct outlet *outlet, enum outlet_state requested_state, struct error *err)
{
    assert(requested_state != OUTLET_UNKNOWN);
    int max_attempts = requested_state == OUTLET_ON ? MAX_ON_ATTEMPTS : MAX_OFF_ATTEMPTS;
    int backoff_ms = INITIAL_BACKOFF_MS;
    for (int attempt = 1; !try_set_state(outlet, requested_state, err); attempt++) {
        if (attempt == max_attempts)
            return fail_with_context(err, "cannot turn outlet %d of switch '%s' %s", outlet->number,
                                     outlet->switch_name, requested_state == OUTLET_ON ? "on" : "off");
        clock_sleep_ms(backoff_ms);
        backoff_ms = MIN(2 * backoff_ms, MAX_BACKOFF_MS);
    }
    return true;
}

/* Switches on even if switching off has failed, because a request that timed out may still have taken effect. */
static bool cycle_power(const struct outlet *outlet, struct error *err)
{
    struct error off_error;
    bool has_switched_off = set_state_with_retries(outlet, OUTLET_OFF, &off_error);
    clock_sleep_ms((int)(1000 * outlet->off_duration_s));
    if (!set_state_with_retries(outlet, OUTLET_ON, err))
        return false;
    return has_switched_off || fail(err, "%s", off_error.message);
}

bool outlet_run_action(const struct outlet *outlet, enum power_action action, struct error *err)
{
    assert(action != POWER_ACTION_NONE);
    switch (action) {
    case POWER_ACTION_ON:
        return set_state_with_retries(outlet, OUTLET_ON, err);
    case POWER_ACTION_OFF:
        return set_state_with_retries(outlet, OUTLET_OFF, err);
    case POWER_ACTION_CYCLE:
        return cycle_power(outlet, err);
    case POWER_ACTION_NONE:
        break;
    }
    return false;
}
