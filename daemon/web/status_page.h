/* Renders the HTML of the status page. The page's script renders nothing: it only replaces whole sections with newer
 * HTML from these functions. They are thread-safe. */
#pragma once

#include "daemon/monitor/status_poller.h"

#include <stdio.h>

/* Renders every section but the figures. Returns a new object that maps the id of each section to its HTML. */
[[nodiscard]] json_t *status_page_render_sections(const struct status_snapshot *snapshot);

/* Renders the figures, from a database connection of its own. Returns the HTML as a new string, which holds an error
 * message if the database cannot be read. */
[[nodiscard]] json_t *status_page_render_figures(const char *database_path);

/* Writes the whole page, from the results of the two functions above. */
void status_page_write(FILE *out, const struct campaign_status *status, const json_t *sections,
                       const char *figures_html);

/* Returns the local time of the status, as the page's header shows it. */
struct clock_text status_page_format_time(const struct campaign_status *status);
