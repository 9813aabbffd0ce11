#include "host/power/drivers.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

static enum outlet_state parse_boolean_state(const json_t *value)
{
    if (!json_is_boolean(value))
        return OUTLET_UNKNOWN;
    return json_is_true(value) ? OUTLET_ON : OUTLET_OFF;
}

/* The element <pot0> holds a comma-separated list: ten other values, and then a 0 or a 1 for each outlet. */
static enum outlet_state parse_lindy_state(const char *response, int outlet_number)
{
    constexpr int OTHER_VALUE_COUNT = 10;
    const char *separator = strstr(response, "<pot0>");
    for (int i = 0; separator && i < OTHER_VALUE_COUNT + outlet_number - 1; i++)
        separator = strchr(separator + 1, ',');
    if (separator && strncmp(separator, ",1,", 3) == 0)
        return OUTLET_ON;
    if (separator && strncmp(separator, ",0,", 3) == 0)
        return OUTLET_OFF;
    return OUTLET_UNKNOWN;
}

/* The response has the form {"Outputs": [{"ID": 1, "State": 0}, ...]}. */
static enum outlet_state parse_netio_state(const char *response, int outlet_number)
{
    json_auto_t *root = json_loads(response, 0, nullptr);
    size_t i;
    const json_t *output;
    json_array_foreach (json_object_get(root, "Outputs"), i, output)
        if (json_get_integer(output, "ID") == outlet_number && json_object_get(output, "State"))
            return json_get_integer(output, "State") != 0 ? OUTLET_ON : OUTLET_OFF;
    return OUTLET_UNKNOWN;
}

/* The response is a JSON boolean, alone or as the first item of an array. */
static enum outlet_state parse_digital_loggers_state(const char *response, int)
{
    json_auto_t *root = json_loads(response, JSON_DECODE_ANY, nullptr);
    return parse_boolean_state(json_is_array(root) ? json_array_get(root, 0) : root);
}

/* The RPC interface responds with {"result": {"output": true}}, and the older one with {"ison": true}. */
static enum outlet_state parse_shelly_state(const char *response, int)
{
    json_auto_t *root = json_loads(response, 0, nullptr);
    const json_t *rpc_result = json_object_get(root, "result");
    return parse_boolean_state(rpc_result ? json_object_get(rpc_result, "output") : json_object_get(root, "ison"));
}

/* The response has the form {"POWER2": "ON"}. A device with a single relay omits the number. */
static enum outlet_state parse_tasmota_state(const char *response, int outlet_number)
{
    char key[24];
    snprintf(key, sizeof key, "POWER%d", outlet_number);
    json_auto_t *root = json_loads(response, 0, nullptr);
    const char *state = json_get_text(root, key);
    if (!state && outlet_number == 1)
        state = json_get_text(root, "POWER");
    if (text_equals(state, "ON"))
        return OUTLET_ON;
    return text_equals(state, "OFF") ? OUTLET_OFF : OUTLET_UNKNOWN;
}

#define NETIO_REQUEST(action) "POST /netio.json {\"Outputs\":[{\"ID\":{outlet},\"Action\":" action "}]}"
#define DIGITAL_LOGGERS_PATH "/restapi/relay/outlets/={index}/state/"
#define SHELLY_RPC_REQUEST(method, parameters)                                                                         \
    "POST /rpc {\"id\":1,\"method\":\"Switch." method "\",\"params\":{\"id\":{index}" parameters "}}"
#define TASMOTA_REQUEST(argument) "GET /cm?cmnd=Power{outlet}" argument "&user={user}&password={password}"

static const struct switch_driver drivers[] = {
    {
        .type = "lindy",
        .on_request = "POST /ons.cgi?led={mask}",
        .off_request = "POST /offs.cgi?led={mask}",
        .state_request = "GET /status.xml",
        .parse_state = parse_lindy_state,
        .is_state_optional = true,
    },
    {
        .type = "iocontrol",
        .on_request = "POST /tgi/iocontrol.tgi P6{index}=On",
        .off_request = "POST /tgi/iocontrol.tgi P6{index}=Off",
    },
    {
        .type = "netio",
        .on_request = NETIO_REQUEST("1"),
        .off_request = NETIO_REQUEST("0"),
        .state_request = "GET /netio.json",
        .parse_state = parse_netio_state,
    },
    {
        .type = "digital-loggers",
        .on_request = "PUT " DIGITAL_LOGGERS_PATH " value=true",
        .off_request = "PUT " DIGITAL_LOGGERS_PATH " value=false",
        .state_request = "GET " DIGITAL_LOGGERS_PATH,
        .header = "X-CSRF: x",
        .parse_state = parse_digital_loggers_state,
        .uses_digest_auth = true,
    },
    {
        .type = "shelly",
        .on_request = "POST /relay/{index} turn=on",
        .off_request = "POST /relay/{index} turn=off",
        .state_request = "GET /relay/{index}",
        .parse_state = parse_shelly_state,
    },
    {
        .type = "shelly-rpc",
        .on_request = SHELLY_RPC_REQUEST("Set", ",\"on\":true"),
        .off_request = SHELLY_RPC_REQUEST("Set", ",\"on\":false"),
        .state_request = SHELLY_RPC_REQUEST("GetStatus", ""),
        .parse_state = parse_shelly_state,
        .uses_digest_auth = true,
    },
    {
        .type = "tasmota",
        .on_request = TASMOTA_REQUEST("%20on"),
        .off_request = TASMOTA_REQUEST("%20off"),
        .state_request = TASMOTA_REQUEST(""),
        .parse_state = parse_tasmota_state,
    },
};

const struct switch_driver *switch_driver_find(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (text_equals(type, drivers[i].type))
            return &drivers[i];
    return nullptr;
}

bool switch_driver_check_type(const char *type, struct error *err)
{
    if (switch_driver_find(type) || text_equals(type, SWITCH_TYPE_HTTP) || text_equals(type, SWITCH_TYPE_COMMAND))
        return true;
    char built_in_types[200] = "";
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        text_append(built_in_types, sizeof built_in_types, "%s, ", drivers[i].type);
    return fail(err, "unknown switch type '%s'; choose %s" SWITCH_TYPE_HTTP " or " SWITCH_TYPE_COMMAND, type,
                built_in_types);
}
