/* Writes the report of `beamrig report`: a self-contained HTML file with tables, figures, audit and method. */
#pragma once

#include "host/accounting/dataset.h"
#include "host/analysis/audit_finding.h"

#include <stdio.h>

struct report_figure {
    char *file_name;
    char *svg;
};

/* What a report contains that is also needed outside its HTML file. It owns its strings. */
struct html_report {
    struct report_figure *figures;
    size_t figure_count;
    struct audit_findings findings;
    bool is_simulated;
};

/* The dataset must have a selected series, and its query must neither filter nor group by class, cause or time.
 * `command_line` is quoted in the report. The caller must call html_report_close. */
[[nodiscard]] struct html_report html_report_write(FILE *out, const struct dataset *dataset, const char *command_line);
/* Also accepts a zero-initialized report. */
void html_report_close(struct html_report *report);
