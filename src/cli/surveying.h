/* The options of the commands that report on power. */
#pragma once

#include "cli/commands.h"
#include "report/job_report.h"

/* For settings with the fields `budget_w`, `windows` and `tariff`. */
/* clang-format off */
#define OPTIONS_SURVEY \
    {OPTION("budget", "W", QUANTITY, budget_w, "for all the GPUs together, to see how often it breaks"), \
     .dimension = WATTS}, \
    {OPTION("windows", "S,...", TEXT, windows, "the times over which power is judged"), \
     .fallback = "0.5,30,300"}, \
    OPTIONS_TARIFF
/* clang-format on */

bool read_survey_options(double budget_w, const char *windows, struct tariff tariff,
                         struct power_stats_options *options, struct error *error);

/* Surveys a recording, and adds the job's figures from the run folder that it came from, if any. */
bool measurement_make(const struct recording *recording, const char *folder,
                      const struct power_stats_options *options, struct arena *arena,
                      struct measurement *measurement, struct warnings *warnings,
                      struct error *error);
