#include "site/files/mix_file.h"

#include "analysis/logs/log_forms.h"
#include "analysis/runs/run_attempts.h"
#include "analysis/runs/run_files.h"
#include "base/text.h"
#include "tables/table.h"

enum { COPIES_MAX = 1000000 };

enum { TRACE, COPIES, RATING };

static const struct column columns[] = {
    {.name = "trace", .aliases = " file log path ", .text = true},
    {.name = "copies", .aliases = " count ", .positive = true},
    {.name = "gpu_rating", .aliases = " rating tdp ", .dimension = WATTS, .positive = true},
};

bool mix_read(const char *path, struct arena *arena, struct mix *mix, struct error *error)
{
    struct table table;

    if (!table_read(path, columns, COUNT_OF(columns), arena, &table, error))
        return false;
    *mix = (struct mix){NEW(arena, struct job_trace, table.rows), .trace_count = table.rows};
    if (!mix->traces)
        return fail_memory(error);
    for (int row = 0; row < table.rows; row++) {
        mix->traces[row] = (struct job_trace){.name = table_text(&table, row, TRACE),
                                              .copies = table_int(&table, row, COPIES),
                                              .gpu_rating_w = table_value(&table, row, RATING)};
        mix->copies += mix->traces[row].copies;
        if (mix->copies > COPIES_MAX)
            return table_refuse(&table, row, error, "there are over %d copies in all", COPIES_MAX);
    }
    return true;
}

bool mix_locate(const char *path, const struct job_trace *trace, struct path *found,
                struct error *error)
{
    const char *slash = *trace->name == '/' ? NULL : strrchr(path, '/');

    return text_format(found->text, sizeof found->text, "%.*s%s",
                       slash ? (int)(slash + 1 - path) : 0, path, trace->name) ||
           refuse(error, "the path of \"%.60s\" is too long", trace->name);
}

static bool read_log(const char *path, struct log_options *options, struct recording *recording,
                     struct warnings *warnings, struct error *error)
{
    struct path latest;

    return folder_has(path, ".") ? run_read_power(run_find_latest(path, &latest, warnings),
                                                  recording, warnings, error)
                                 : log_read_file(path, options, recording, warnings, error);
}

/* Makes the trace's name printable, so it may no longer be its path. */
static bool take_trace(const struct recording *recording, const struct sizing_terms *terms,
                       int copies, struct arena *arena, struct job_trace *trace,
                       struct warnings *warnings, struct error *error)
{
    char *name = CLONE(arena, trace->name, strlen(trace->name) + 1);
    double interval_s = track_interval_s(recording->tracks), window_s = terms->windows_s[0];
    struct warnings notes = {0};

    if (!name)
        return fail_memory(error);
    text_make_printable(name);
    trace->name = name;
    trace->rate = mix_choose_rate(recording, terms->windows_s, terms->window_count,
                                  copies * terms->horizon_s);
    if (!job_trace_take(recording, arena, trace, &notes, error))
        return fail_at(error, "%s", name);
    if (interval_s > 1.1 * window_s)
        warn(&notes,
             "sampling every %.4g s is too slow for a window of %g s: the true peak may be "
             "higher",
             interval_s, window_s);
    for (int i = 0; i < notes.count; i++)
        warn(warnings, "%.200s: %s", name, notes.text[i]);
    return true;
}

bool mix_read_traces(const char *path, double interval_s, const struct sizing_terms *terms,
                     struct arena *arena, struct mix *mix, struct warnings *warnings,
                     struct error *error)
{
    struct log_options options = {.interval_s = interval_s, .has_rating = true};
    bool ok = true;

    for (struct job_trace *trace = mix->traces; ok && trace < mix->traces + mix->trace_count;
         trace++) {
        struct recording recording = {0};
        struct path found;

        ok = mix_locate(path, trace, &found, error) &&
             read_log(found.text, &options, &recording, warnings, error) &&
             take_trace(&recording, terms, mix->copies, arena, trace, warnings, error);
        mix->simulated |= recording.simulated;
        recording_free(&recording);
    }
    return ok && log_options_check(&options, error) && mix_match_rates(mix, arena, error);
}
