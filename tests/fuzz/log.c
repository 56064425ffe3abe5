/* Power logs of every form, through to their reports. */
#include <stdlib.h>

#include "analysis/logs/log_file.h"
#include "fuzz/report.h"
#include "report/power_report.h"

static void report(const struct recording *recording, struct warnings *warnings)
{
    SCRATCH(arena);
    const struct power_stats_options options = {500, 2, {0.5, 30}, {0.1, 400}};
    struct power_stats power_stats;
    struct error error;

    if (!power_stats_make(recording, &options, &arena, &power_stats, warnings, &error))
        return;
    json_t *result = json_of_power_stats(&power_stats);
    fuzz_require(result);
    json_decref(result);

    DOCUMENT(document, NOWHERE, warnings);
    describe_power_summary(&document, &power_stats);
    describe_power_facts(&document, &power_stats);
    describe_power_details(&document, &power_stats);
    fuzz_render(&document);
}

void fuzz_file(const char *path)
{
    const struct log_options options = {0};
    struct recording recording = {0};
    struct warnings warnings = {0};
    struct stream stream;
    struct error error;

    if (stream_open(&stream, path, &error) &&
        log_read(&stream, &options, &recording, &warnings, &error))
        report(&recording, &warnings);
    stream_close(&stream);
    recording_free(&recording);
}
