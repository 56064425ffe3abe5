#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/logs/log_file.h"
#include "analysis/runs/run_files.h"
#include "analysis/runs/run_records.h"
#include "analysis/traces/trace_file.h"
#include "base/file.h"
#include "cli/analyze_traces.h"
#include "cli/surveying.h"
#include "report/job_report.h"

struct settings {
    double budget_w;
    const char *windows;
    struct tariff tariff;
    struct log_options log;
    struct text_list power_columns;
    const char *time_unit, *power_unit;
    struct trace_options traces;
    const char *html;
    bool json;
};

static const struct option options[] = {
    OPTIONS_SURVEY,
    {OPTION("interval", "S", QUANTITY, log.interval_s, "between readings, without timestamps"),
     .dimension = SECONDS},
    {OPTION("time-column", "NAME", TEXT, log.time_column,
            "the heading of the times, or its number from 1")},
    {OPTION("power-column", "NAME", TEXTS, power_columns,
            "the same for power; give one for each GPU of a wide table")},
    {OPTION("gpu-column", "NAME", TEXT, log.gpu_column, "the same for the GPU's name or number")},
    {OPTION("phase-column", "NAME", TEXT, log.phase_column, "the same for the phase")},
    {OPTION("time-unit", "UNIT", TEXT, time_unit, "of times that are bare numbers, such as ms"),
     .choices = "s,ms,us,ns,min,h"},
    {OPTION("power-unit", "UNIT", TEXT, power_unit,
            "of readings that are bare numbers, such as mW"),
     .choices = "W,mW,kW"},
    OPTIONS_TRACES,
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

/* What the operands hold. */
struct inputs {
    struct recording recording;
    struct trace_list traces;
    struct warnings warnings;
};

static bool read_log_options(const struct settings *settings, struct log_options *log,
                             struct error *error)
{
    *log = settings->log;
    log->power_columns = settings->power_columns.items;
    log->power_column_count = settings->power_columns.count;
    log->time_unit = unit_find(SECONDS, settings->time_unit ? settings->time_unit : "");
    if (settings->time_unit && !log->time_unit)
        return refuse(error, "--time-unit \"%.60s\" is not known (write s, ms, us, ns, min or h)",
                      settings->time_unit);
    log->power_unit = unit_find(WATTS, settings->power_unit ? settings->power_unit : "");
    if (settings->power_unit && !log->power_unit)
        return refuse(error, "--power-unit \"%.60s\" is not known (write W, mW or kW)",
                      settings->power_unit);
    return log->interval_s != 0 || refuse(error, "--interval must be above zero");
}

static bool read_input(const char *path, const struct log_options *log, struct inputs *inputs,
                       struct error *error)
{
    struct stream stream;
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return run_read_power(path, &inputs->recording, &inputs->warnings, error);

    bool ok = stream_open(&stream, path, error) &&
              (trace_recognise(&stream)
                   ? trace_list_read(&inputs->traces, &stream, &inputs->warnings, error)
                   : log_read(&stream, log, &inputs->recording, &inputs->warnings, error));
    stream_close(&stream);
    return ok;
}

static bool report_power(const struct settings *settings, const struct survey_options *wanted,
                         char **paths, struct inputs *inputs, struct error *error)
{
    SCRATCH(arena);
    struct warnings *warnings = &inputs->warnings;
    bool one_run = !paths[1] && folder_has(*paths, EVENTS_FILE);
    struct measurement found;

    if (!measurement_make(&inputs->recording, one_run ? *paths : NULL, wanted, &arena, &found,
                          warnings, error) ||
        (settings->html && !html_write_measurement(settings->html, &found, paths, warnings, error)))
        return false;
    print_warnings(warnings);
    if (settings->json)
        return print_json(json_of_measurement(&found), warnings, error);
    text_print_measurement(stdout, &found);
    return true;
}

static bool report_traces(const struct settings *settings, char **paths, struct inputs *inputs,
                          struct error *error)
{
    struct trace_request request = {
        .options = settings->traces,
        .recording = inputs->recording.gpus.count ? &inputs->recording : NULL,
        .tariff = settings->tariff,
        .json = settings->json,
        .html = settings->html,
        .operands = paths,
    };

    if (!isnan(settings->budget_w))
        return refuse(error, "--budget is for a power log alone (leave out the traces)");
    return analyze_traces(&inputs->traces, &request, &inputs->warnings, error);
}

static bool analyze(const struct settings *settings, char **paths, struct inputs *inputs,
                    struct error *error)
{
    struct survey_options wanted;
    struct log_options log;

    if (!read_survey_options(settings->budget_w, settings->windows, settings->tariff, &wanted,
                             error) ||
        !read_log_options(settings, &log, error) || !check_not_input(settings->html, paths, error))
        return false;
    for (char **path = paths; *path; path++) {
        for (char **earlier = paths; earlier < path; earlier++)
            if (!check_not_same(*path, *earlier, error) || strcmp(*path, *earlier) == 0)
                return refuse(error, "%s is given twice", *path);
        if (!read_input(*path, &log, inputs, error))
            return false;
    }
    if (inputs->traces.count)
        return report_traces(settings, paths, inputs, error);
    if (settings->traces.clocks || settings->traces.log_zone ||
        !isnan(settings->traces.first_kernel_s))
        return refuse(error, "--clocks, --log-zone and --first-kernel need a profiler trace");
    return report_power(settings, &wanted, paths, inputs, error);
}

static int run(const void *settings, char **operands)
{
    struct inputs inputs = {0};
    struct error error;
    bool ok = analyze(settings, operands, &inputs, &error);

    recording_free(&inputs.recording);
    trace_list_free(&inputs.traces);
    return ok ? EXIT_DONE : complain(&error);
}

const struct command analyze_command = {
    .name = "analyze",
    .operands = "FILE...",
    .summary = "Explain a run, a power log or a profiler trace",
    .details = "Each FILE is a run folder; a power log from nvidia-smi, DCGM, Prometheus, Grafana, "
               "W&B or a tool of your own; or a trace from PyTorch's profiler or Nsight Systems. "
               "Several are taken together.",
    .example = "wattshed analyze smi.csv --budget 4kW --html smi.html",
    .options = options,
    .operand_count = ONE_OR_MORE,
    .settings_size = sizeof(struct settings),
    .run = run,
};
