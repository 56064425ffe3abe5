#include "cli/surveying.h"

#include "formats/event_file.h"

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
    struct progress *progress = NEW(arena, struct progress, 1);

    *measurement = (struct measurement){0};
    if (!progress)
        return fail_memory(error);
    if ((folder && !events_read(folder, progress, warnings, error)) ||
        !survey_make(recording, options, arena, &measurement->survey, warnings, error))
        return false;
    if (folder)
        measurement->job = job_figures_find(progress, recording, &measurement->survey, warnings);
    return true;
}
