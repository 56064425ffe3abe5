#include "cli/surveying.h"

#include "analysis/runs/run_files.h"

bool read_survey_options(double budget_w, const char *windows, struct tariff tariff,
                         struct power_stats_options *options, struct error *error)
{
    *options = (struct power_stats_options){.budget_w = budget_w, .tariff = tariff};
    if (!parse_list("windows", windows, SECONDS, options->windows_s, STATS_WINDOWS_MAX,
                    &options->window_count, error))
        return false;
    for (int i = 0; i < options->window_count; i++)
        if (options->windows_s[i] == 0)
            return refuse(error, "--windows must each be above zero (write 0.5,30,5min)");
    return true;
}

bool measurement_make(const struct recording *recording, const char *folder,
                      const struct power_stats_options *options, struct arena *arena,
                      struct measurement *measurement, struct warnings *warnings,
                      struct error *error)
{
    struct power_stats *power_stats = &measurement->power_stats;

    *measurement = (struct measurement){0};
    return folder ? run_read_job(folder, recording, options, arena, power_stats, &measurement->job,
                                 warnings, error)
                  : power_stats_make(recording, options, arena, power_stats, warnings, error);
}
