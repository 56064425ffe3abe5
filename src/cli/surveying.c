#include "cli/surveying.h"

#include "base/text.h"
#include "formats/event_file.h"

bool read_survey_options(double budget_w, const char *windows, struct tariff tariff,
                         struct survey_options *options, struct error *error)
{
    *options = (struct survey_options){.budget_w = budget_w, .tariff = tariff};
    do {
        size_t length = strcspn(windows, ",");
        struct error fault;
        char item[64];

        if (options->window_count == SURVEY_WINDOWS_MAX)
            return refuse(error, "--windows has over %d times", SURVEY_WINDOWS_MAX);
        double *window_s = &options->windows_s[options->window_count++];
        text_format(item, sizeof item, "%.*s", (int)length, windows);
        if (!quantity_parse(item, SECONDS, window_s, &fault))
            return refuse(error, "--windows %s", fault.text);
        if (*window_s == 0)
            return refuse(error, "--windows must each be above zero (write 0.5,30,5min)");
        windows += length;
    } while (*windows++);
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
