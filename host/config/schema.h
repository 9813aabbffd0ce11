/* The keys of the campaign file, with their types, ranges and defaults. For use within host/config only. */
#pragma once

#include "host/yaml/yaml_reader.h"

/* The field table for struct config. */
extern const struct yaml_field config_schema[];

/* The valid values of `format` under `push` and under `alerts`. Each list starts with "auto" and ends with nullptr. */
extern const char *const config_push_formats[];
extern const char *const config_alert_formats[];
