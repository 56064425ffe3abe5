#include "analysis/logs/log_file.h"

enum { EXAMINED_GPUS = 8 };

#define SLOWEST_INTERVAL_S 60

bool log_merge(const char *path, struct recording *part, struct warnings *notes,
               struct recording *recording, struct warnings *warnings, struct error *error)
{
    if (!recording_tidy(part, notes, error))
        return false;
    if (part->gpus.count == 0)
        return refuse(error, "%s: there are no power readings", path);
    for (int i = 0; i < notes->count; i++)
        warn(warnings, "%s: %s", path, notes->text[i]);
    return recording_merge(recording, part, path, error);
}

/* A wrong guess at a column or a unit gives figures that no GPU or logger would. */
static void warn_of_misreading(const struct recording *part, const struct log_options *options,
                               struct warnings *notes)
{
    for (int gpu = 0; gpu < part->gpus.count && gpu < EXAMINED_GPUS; gpu++) {
        const struct track *track = &part->tracks[gpu];
        bool bare_times = !part->dated && !options->time_unit && !(options->interval_s > 0);

        if (10 * track->clashes > track->count)
            warn(notes, "many readings of one GPU share a time, and only the last of those counts "
                        "(if they are of several GPUs, set --gpu-column)");
        if (gpu == 0 && bare_times && track_interval_s(track) >= SLOWEST_INTERVAL_S)
            warn(notes, "readings seem to be %.0f s apart (if not, set --time-unit)",
                 track_interval_s(track));
    }
}

bool log_read(struct stream *stream, const struct log_options *options, struct recording *recording,
              struct warnings *warnings, struct error *error)
{
    struct recording part = {0};
    struct warnings notes = {0};
    bool ok = log_is_json(stream) ? log_json_read(stream, options, &part, &notes, error)
                                  : log_table_read(stream, options, &part, &notes, error);

    warn_of_misreading(&part, options, &notes);
    if (stream->flaw)
        warn(&notes, "%s", stream->flaw);
    ok = ok && log_merge(stream->path, &part, &notes, recording, warnings, error);
    recording_free(&part);
    return ok;
}

bool log_read_file(const char *path, const struct log_options *options, struct recording *recording,
                   struct warnings *warnings, struct error *error)
{
    struct stream stream;
    bool ok =
        stream_open(&stream, path, error) && log_read(&stream, options, recording, warnings, error);

    stream_close(&stream);
    return ok;
}
