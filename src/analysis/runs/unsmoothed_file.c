/*
 * The filler's power is taken out. Where limits held the job back, it is taken to have worked for
 * the same share of the time at the most that it ever drew while free, and to have finished that
 * work sooner: power above idle grows with about the square of speed.
 */
#include "analysis/runs/unsmoothed_file.h"

#include <math.h>

#include "analysis/runs/run_files.h"

#define SAME_POWER 1.02
#define READING_S 0.25
#define LONGEST_S 60 /* of a row or a window */

enum { RAMP_TIME, RAMP_POWER, RAMP_FILLER, RAMP_WORKING, RAMP_HELD };

static const struct column columns[] = {
    [RAMP_TIME] = {"time_s", .dimension = SECONDS},
    [RAMP_POWER] = {"power_w", .dimension = WATTS},
    [RAMP_FILLER] = {"filler_w", .dimension = WATTS},
    [RAMP_WORKING] = {"working_w", .dimension = WATTS},
    [RAMP_HELD] = {"held", .dimension = WHOLE},
};

struct levels {
    double idle_w;
    double free_w; /* at work without limits; NAN if the job never drew as much as under them */
};

static struct levels find_levels(const struct table *rows)
{
    double idle_w = INFINITY, most_w[2] = {0, 0};

    for (int row = 0; row < rows->rows; row++) {
        double working_w = table_value(rows, row, RAMP_WORKING);
        bool held = table_value(rows, row, RAMP_HELD) > 0;

        idle_w = lesser(idle_w, working_w);
        most_w[held] = greater(most_w[held], working_w);
    }
    return (struct levels){idle_w,
                           SAME_POWER * most_w[false] >= most_w[true] ? most_w[false] : NAN};
}

/* Gives the row's power without smoothing, and returns the share of its time that is left. */
static double free_row(const struct table *rows, int row, struct levels levels, double *power_w)
{
    double held_w = table_value(rows, row, RAMP_WORKING) - levels.idle_w;
    double free_w = levels.free_w - levels.idle_w;

    *power_w = table_value(rows, row, RAMP_POWER);
    if (table_value(rows, row, RAMP_FILLER) > 0)
        *power_w = greater(*power_w - table_value(rows, row, RAMP_FILLER), levels.idle_w);
    if (table_value(rows, row, RAMP_HELD) == 0 || held_w <= 0 || held_w >= free_w)
        return 1;

    double working = clamp((*power_w - levels.idle_w) / held_w, 0, 1);
    double sooner = working * sqrt(held_w / free_w), left = 1 - working + sooner;

    *power_w = levels.idle_w + free_w * sooner / left;
    return left;
}

/* Holds a power for some time, in readings so close that none is taken for a gap. */
static bool hold(struct track *track, double *at_s, double seconds, double power_w,
                 struct error *error)
{
    int readings = (int)ceil(seconds / READING_S);

    for (int i = 0; i < readings; i++, *at_s += seconds / readings)
        if (!track_add_power(track, *at_s, lesser(power_w, SENTINEL_W), error))
            return false;
    return true;
}

/* The GPUs are idle before the job and after it. */
static bool record_free_job(const struct table *rows, struct levels levels, double window_s,
                            struct track *track, double *lost_s, struct error *error)
{
    double at_s = 0;
    bool ok = hold(track, &at_s, window_s, levels.idle_w, error);

    *lost_s = 0;
    for (int row = 0; ok && row < rows->rows; row++) {
        double seconds = lesser(table_value(rows, row, RAMP_TIME), LONGEST_S), power_w;
        double left = free_row(rows, row, levels, &power_w);

        ok = hold(track, &at_s, left * seconds, power_w, error);
        *lost_s += (1 - left) * seconds;
    }
    return ok && hold(track, &at_s, window_s + READING_S, levels.idle_w, error);
}

static bool predict(const struct table *rows, double window_s, struct unsmoothed *found,
                    struct error *error)
{
    SCRATCH(scratch);
    const struct power_stats_options options = {.budget_w = NAN, .tariff = NO_TARIFF};
    struct levels levels = find_levels(rows);
    struct recording recording = {0};
    struct warnings ignored = {0};
    struct power_stats stats;
    int gpu;

    if (rows->rows == 0 || isnan(levels.free_w))
        return true;

    bool ok =
        recording_gpu(&recording, "all", &gpu, error) &&
        record_free_job(rows, levels, window_s, &recording.tracks[gpu], &found->lost_s, error) &&
        power_stats_make(&recording, &options, &scratch, &stats, &ignored, error);
    if (ok) {
        found->ramp = total_ramp(&stats.total, window_s, window_s);
        found->oscillation = stats.spectrum.oscillations[0];
    }
    recording_free(&recording);
    return ok;
}

bool unsmoothed_read(const char *folder, double window_s, struct unsmoothed *found,
                     struct error *error)
{
    SCRATCH(scratch);
    struct table rows;
    struct path path;

    *found = (struct unsmoothed){.ramp.rise_w = NAN, .ramp.fall_w = NAN, .lost_s = NAN};
    return path_join(&path, folder, RAMP_FILE, error) &&
           run_read_table(&path, columns, COUNT_OF(columns), &scratch, &rows, error) &&
           predict(&rows, clamp(window_s, READING_S, LONGEST_S), found, error);
}
