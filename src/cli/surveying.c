#include "cli/surveying.h"

#include "analysis/runs/run_records.h"

bool read_survey_options(double budget_w, const char *windows, struct tariff tariff,
                         struct survey_options *options, struct error *error)
{
    *options = (struct survey_options){.budget_w = budget_w, .tariff = tariff};
    if (!parse_list("windows", windows, SECONDS, options->windows_s, SURVEY_WINDOWS_MAX,
                    &options->window_count, error))
        return false;
    for (int i = 0; i < options->window_count; i++)
        if (options->windows_s[i] == 0)
            return refuse(error, "--windows must each be above zero (write 0.5,30,5min)");
    return true;
}

bool measurement_make(const struct recording *recording, const char *folder,
                      const struct survey_options *options, struct arena *arena,
                      struct measurement *measurement, struct warnings *warnings,
                      struct error *error)
{
    struct survey *survey = &measurement->survey;

    *measurement = (struct measurement){0};
    return folder ? run_read_job(folder, recording, options, arena, survey, &measurement->job,
                                 warnings, error)
                  : survey_make(recording, options, arena, survey, warnings, error);
}
