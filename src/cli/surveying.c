#include "cli/surveying.h"

#include "base/text.h"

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
