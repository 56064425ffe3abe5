#include "analysis/logs/log_reader.h"

#include <ctype.h>
#include <stdlib.h>

enum { TOLERATED_LINES = 100, TOLERATED_LOSSES = 2 };

#define ASSUMED_INTERVAL_S 1.0

struct untimed {
    long stamp;    /* before its latest reading */
    long readings; /* since that stamp */
};

bool log_begin(struct log_reader *reader, struct error *error)
{
    const char *order = reader->options->date_order;

    reader->calendar.knows_order = order;
    reader->calendar.order = order && *order == 'm' ? MONTH_FIRST : DAY_FIRST;
    reader->untimed = NEW(reader->arena, struct untimed, RECORDING_GPUS_MAX);
    return reader->untimed || fail_memory(error);
}

bool log_locate_error(const struct log_reader *reader, struct error *error)
{
    const struct stream *stream = reader->stream;

    return stream->line ? fail_at(error, "%s:%ld", stream->path, stream->line)
                        : fail_at(error, "%s", stream->path);
}

/* A comma before a few digits may start a reading, rather than a fraction. */
static bool read_whole_stamp(const char *text, struct calendar *calendar, double *time_s)
{
    const char *comma = strrchr(text, ',');
    size_t digits = comma ? strspn(comma + 1, "0123456789") : 0;
    char *rest;

    if (digits > 0 && digits < strlen("123456789"))
        return false;
    if (timestamp_read(text, calendar, time_s))
        return true;
    *time_s = timestamp_of_number(strtod(text, &rest), NULL);
    return !*rest && *time_s >= EARLIEST_DATE_S && *time_s < LATEST_DATE_S;
}

/* A label may stand before the time, as in "# scrape at" or "Time:", and a host's name after it. */
static bool read_stamp(const char *text, size_t length, struct calendar *calendar, double *time_s)
{
    static const char decoration[] = " \t#=-*[],;:";
    bool is_comment = *text == '#';
    char stamp[96] = "";

    while (length > 0 && strchr(decoration, text[length - 1]))
        length--;
    if (length == 0 || length >= sizeof stamp)
        return false;
    memcpy(stamp, text, length);
    for (char *at = stamp; *at && !(at > stamp && is_digit(at[-1])); at++) {
        bool may_start = at == stamp || strchr(decoration, at[-1]);
        bool follows_label = is_comment || at == stamp + strspn(stamp, decoration) ||
                             memchr(stamp, ':', (size_t)(at - stamp)) ||
                             memchr(stamp, '=', (size_t)(at - stamp));

        if (may_start && follows_label && isalnum((unsigned char)*at) &&
            read_whole_stamp(at, calendar, time_s))
            return true;
    }

    char *last = strrchr(stamp, ' ');
    if (!is_comment || !last || !isalpha((unsigned char)last[1]))
        return false;
    *last = '\0';
    return read_whole_stamp(stamp + strspn(stamp, decoration), calendar, time_s);
}

bool log_is_stamp(const char *text, size_t length)
{
    struct calendar calendar = {0};
    double unused;

    return read_stamp(text, length, &calendar, &unused);
}

/*
 * One round of readings before the first stamp has lost its own, and is left out. After several
 * rounds without one, stamps are not the readings' times, and are ignored. So is one without a date
 * among others that have theirs, such as "Elapsed: 0:10:05".
 */
bool log_take_stamp(struct log_reader *reader, const char *text, size_t length)
{
    struct calendar calendar = reader->calendar;
    double time_s;

    if (!read_stamp(text, length, &calendar, &time_s))
        return false;

    bool is_dated = time_s >= EARLIEST_DATE_S;
    if (reader->stamps ? reader->stamp_s >= EARLIEST_DATE_S && !is_dated : reader->used_interval)
        return true;
    if (reader->stamps++ == 0 && calendar.undated && reader->readings > 0) {
        warn(reader->warnings, "the readings before the first time are left out");
        recording_free(reader->recording);
    }
    if (reader->recording->gpus.count == 0)
        calendar.undated = !is_dated;
    reader->calendar = calendar;
    reader->stamp_s = time_s;
    return true;
}

static double time_by_interval(struct log_reader *reader, struct untimed *gpu)
{
    double interval_s = reader->options->interval_s;

    if (gpu->stamp != reader->stamps)
        *gpu = (struct untimed){.stamp = reader->stamps};
    reader->used_interval |= gpu->readings > 0;
    reader->calendar.undated |= reader->stamps == 0;
    return reader->stamp_s +
           (double)gpu->readings++ * (interval_s > 0 ? interval_s : ASSUMED_INTERVAL_S);
}

bool log_take_prefix(struct log_reader *reader, const char *line, const char *start,
                     struct error *error)
{
    char prefix[sizeof reader->prefix];

    text_format(prefix, sizeof prefix, "%.*s", (int)(start - line), line);

    bool is_label = strchr(prefix, ':') == strrchr(prefix, ':'); /* rather than a time */
    if (*reader->prefix && is_label && strcmp(prefix, reader->prefix) != 0)
        return log_refuse(reader, error,
                          "both \"%s\" and \"%s\" print snapshots (give one task's lines for each "
                          "machine, each in its own file)",
                          text_trim(reader->prefix), text_trim(prefix));
    TEXT_COPY(reader->prefix, prefix);
    return true;
}

bool log_check_reading(struct log_reader *reader, struct power_reading *reading,
                       struct error *error)
{
    reader->readings++;
    if (!(reading->power_w < SENTINEL_W)) {
        reading->power_w = NAN;
        reader->last_unread_s = fmax(reader->last_unread_s, reading->time_s);
    }
    if (!(reading->power_w > GPU_MOST_W))
        return true;
    reader->options->used[LOG_SUMMED] = true;
    return reader->options->summed || reader->options->has_rating || reader->summed ||
           log_refuse(reader, error,
                      "no GPU draws %.6g W (if that is in another unit, give it, as in "
                      "--power-unit %s; if it is the total of several GPUs, give --summed; and if "
                      "the sensor failed, remove it)",
                      reading->power_w, reading->power_w > 1e3 * GPU_MOST_W ? "uW" : "mW");
}

bool log_add(struct log_reader *reader, const char *name, struct power_reading reading,
             struct error *error)
{
    struct recording *recording = reader->recording;
    int gpu = log_likely_gpu(reader);

    if ((gpu >= recording->gpus.count || strcmp(recording->gpus.items[gpu], name) != 0) &&
        !recording_gpu(recording, name, &gpu, error))
        return log_locate_error(reader, error);
    reader->last_gpu = gpu;
    if (isnan(reading.time_s))
        reading.time_s = time_by_interval(reader, &reader->untimed[gpu]);
    return log_check_reading(reader, &reading, error) &&
           (isnan(reading.power_w) || track_add(&recording->tracks[gpu], reading, error));
}

static bool refuse_first_fault(const struct log_reader *reader, struct error *error)
{
    return refuse(error, "%s:%s", reader->stream->path, reader->first_fault.text);
}

bool log_skip_line(struct log_reader *reader, bool lost, const struct error *fault,
                   struct error *error)
{
    if (reader->stream->cut && reader->readings > 0) {
        warn(reader->warnings, "the last line is truncated, and is left out");
        return true;
    }
    if (reader->bad_lines++ == 0 || (lost && reader->lost_lines == 0))
        error_set(&reader->first_fault, true, "%ld: %s", reader->stream->line, fault->text);
    reader->lost_lines += lost;
    return reader->bad_lines <= TOLERATED_LINES + reader->readings / 10 ||
           refuse_first_fault(reader, error);
}

/* Rows that go on after every GPU's last reading leave no gap to show what is missing. */
static void check_ending(const struct log_reader *reader)
{
    struct recording *recording = reader->recording;
    double unread_s = INFINITY;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        const struct track *track = &recording->tracks[gpu];

        if (track->count == 0)
            continue;
        if (!(reader->last_unread_s - track->latest_s > track_gap_s(track)))
            return;
        unread_s = lesser(unread_s, reader->last_unread_s - track->latest_s);
    }
    recording->partial |= isfinite(unread_s);
    if (isfinite(unread_s))
        warn(reader->warnings, "no GPU has a reading in the last %.0f s, so the energy is partial",
             unread_s);
}

static void finish_times(struct log_reader *reader)
{
    const struct calendar *calendar = &reader->calendar;
    struct recording *recording = reader->recording;

    reader->options->used[LOG_INTERVAL] |= reader->used_interval;
    reader->options->used[LOG_DATE_ORDER] |= calendar->needs_order;
    if (reader->used_interval && !(reader->options->interval_s > 0))
        warn(reader->warnings,
             "the readings have no timestamps, so they are taken to be %g s apart (set --interval)",
             ASSUMED_INTERVAL_S);
    if (calendar_is_ambiguous(calendar))
        warn(reader->warnings, "the date could start with the day or the month, so the start is "
                               "unknown (set --date-order dmy or mdy)");
    recording_shift(recording, calendar->shift_s);
    recording->dated = calendar_is_dated(calendar);
    recording->local = calendar->local;
}

bool log_finish(struct log_reader *reader, struct error *error)
{
    if (reader->bad_lines > reader->readings ||
        reader->lost_lines > TOLERATED_LOSSES + reader->readings / 10)
        return refuse_first_fault(reader, error);
    if (reader->bad_lines)
        warn(reader->warnings, "%ld unreadable line%s left out; line %s", reader->bad_lines,
             reader->bad_lines == 1 ? " is" : "s are", reader->first_fault.text);
    if (reader->last_unread_s > 0)
        check_ending(reader);
    finish_times(reader);
    return true;
}
