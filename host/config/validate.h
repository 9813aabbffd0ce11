/* The checks of the campaign file that involve more than one key. For use within host/config only. */
#pragma once

#include "host/config/config.h"

/* Checks that the entries are consistent, and derives the time spans and factors of the positions and the event count
 * of the target. An error names the file and the line. The time zone must already be selected. */
[[nodiscard]] bool config_validate(struct config *config, struct error *err);
