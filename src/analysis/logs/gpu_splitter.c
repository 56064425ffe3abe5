#include "analysis/logs/gpu_splitter.h"

#include <math.h>

#include "base/stats.h"
#include "base/text.h"

enum { BURST_MAX = 64, LEAST_BURSTS = 2, ROUND_MAX = 16, EXAMINED_READINGS = 512 };

#define AGREEMENT 0.9
#define LEAST_CONTRAST 1.2
#define CLEAR_CONTRAST 3
#define SENSOR_PERIOD_S 0.04 /* rows that alternate faster than this are of several sensors */
#define PAUSE_S 5            /* longer than this, a pause may be a gap */

struct bursts {
    int length;
    int rows; /* that lie in bursts of that length */
};

static bool in_one_burst(double before_s, double time_s, double within_s)
{
    return fabs(time_s - before_s) < within_s;
}

/* How many times longer the pauses between bursts are than those within. Jitter gives about 1. */
static double contrast_of(const struct power_reading *rows, int count, double within_s)
{
    struct tally pauses_s[2] = {0};

    for (int i = 1; i < count; i++) {
        double pause_s = fabs(rows[i].time_s - rows[i - 1].time_s);
        tally_add(&pauses_s[pause_s >= within_s], pause_s);
    }
    return tally_mean(&pauses_s[1]) / tally_mean(&pauses_s[0]);
}

static struct bursts find_commonest(const struct power_reading *rows, int count, double within_s)
{
    int covered[BURST_MAX + 1] = {0};
    struct bursts best = {1, 0};

    if (!(contrast_of(rows, count, within_s) > LEAST_CONTRAST))
        return best;
    for (int start = 0, end = 1; start < count; end++)
        if (end == count || !in_one_burst(rows[end - 1].time_s, rows[end].time_s, within_s)) {
            covered[end - start <= BURST_MAX ? end - start : 0] += end - start;
            start = end;
        }
    for (int length = 2; length <= BURST_MAX; length++)
        if (covered[length] > best.rows && covered[length] >= LEAST_BURSTS * length)
            best = (struct bursts){length, covered[length]};
    return best;
}

/* The mean of the pauses up to `most_s`. */
static double mean_pause_s(const struct power_reading *rows, int count, double most_s)
{
    double sum_s = 0;
    int pauses = 0;

    for (int i = 1; i < count; i++) {
        double pause_s = fabs(rows[i].time_s - rows[i - 1].time_s);
        sum_s += pause_s <= most_s ? pause_s : 0;
        pauses += pause_s <= most_s;
    }
    return sum_s / max_int(pauses, 1);
}

/* Pauses within a burst are below the mean and those between are above it, but gaps skew it. */
static void count_gpus(struct gpu_splitter *splitter)
{
    static const double factors[] = {1, 1.5, 2.5, 4};
    const double means_s[] = {mean_pause_s(splitter->held, splitter->held_count, PAUSE_S),
                              mean_pause_s(splitter->held, splitter->held_count, 120 * PAUSE_S)};
    struct bursts best = {1, 0};

    for (int i = 0; i < COUNT_OF(means_s) * COUNT_OF(factors); i++) {
        double within_s = means_s[i % COUNT_OF(means_s)] * factors[i / COUNT_OF(means_s)];
        struct bursts bursts = find_commonest(splitter->held, splitter->held_count, within_s);
        if (bursts.rows > best.rows) {
            best = bursts;
            splitter->within_s = within_s;
        }
    }
    splitter->gpus = best.rows >= AGREEMENT * splitter->held_count ? best.length : 1;
}

/* The mean change from each reading to the one that comes `lag` rows later. */
static double mean_change_w(const struct gpu_splitter *splitter, int lag)
{
    struct tally changes_w = {0};

    for (int i = lag; i < splitter->held_count; i++)
        tally_add(&changes_w, fabs(splitter->held[i].power_w - splitter->held[i - lag].power_w));
    return tally_mean(&changes_w);
}

/* Whether many rows have the time of the one before, and most others are one tick later. */
static bool shows_ticks(const struct gpu_splitter *splitter)
{
    int same = 0, ticks = 0, count = splitter->held_count;

    for (int i = 1; i < count; i++) {
        double pause_s = fabs(splitter->held[i].time_s - splitter->held[i - 1].time_s);

        same += pause_s == 0;
        ticks += pause_s == 1 || pause_s == 60 || fabs(pause_s - 0.1) < 1e-4;
    }
    return 3 * same > count && 2 * ticks > count - same - 1;
}

/* A loop that sleeps for a second now and then misses one, whereas faster readings never do. */
static bool misses_ticks(const struct gpu_splitter *splitter)
{
    for (int i = 1; i < splitter->held_count; i++)
        if (splitter->held[i].time_s - splitter->held[i - 1].time_s == 2)
            return true;
    return false;
}

static void check_count(struct gpu_splitter *splitter)
{
    double neighbours_w = mean_change_w(splitter, 1);
    int round = 2;

    while (round <= ROUND_MAX && !(mean_change_w(splitter, round) < 0.6 * neighbours_w))
        round++;
    round = round > ROUND_MAX ? 1 : round;
    if (round != splitter->gpus && !(splitter->gpus > 1 && misses_ticks(splitter)))
        splitter->likely_gpus = round > 1 ? round : splitter->gpus;
}

/* A burst that a restart has cut short must not shift every later row to another GPU. */
static bool assign(struct gpu_splitter *splitter, struct recording *recording,
                   struct power_reading reading, struct error *error)
{
    if (!in_one_burst(splitter->last_s, reading.time_s, greater(splitter->within_s, PAUSE_S)) ||
        reading.time_s < splitter->last_s - splitter->within_s)
        splitter->turn = 0;

    struct track *track = &recording->tracks[splitter->turn];
    splitter->turn = splitter->turn + 1 < splitter->gpus ? splitter->turn + 1 : 0;
    splitter->last_s = reading.time_s;
    return isnan(reading.power_w) || track_add(track, reading, error);
}

bool gpu_splitter_finish(struct gpu_splitter *splitter, struct recording *recording,
                         struct error *error)
{
    char name[16];

    if (splitter->gpus || splitter->held_count == 0)
        return true;
    splitter->gpus = splitter->given_gpus;
    splitter->within_s = splitter->gpus ? INFINITY : 0;
    if (!splitter->gpus)
        count_gpus(splitter);
    double pause_s = mean_pause_s(splitter->held, splitter->held_count, PAUSE_S);
    bool outruns_sensor = splitter->gpus == 1 && pause_s > 0 && pause_s < SENSOR_PERIOD_S;
    if (!splitter->given_gpus && (outruns_sensor || (splitter->coarse && shows_ticks(splitter))))
        check_count(splitter);
    for (int i = 0, gpu; i < splitter->gpus; i++) {
        text_format(name, sizeof name, "%d", i);
        if (!recording_gpu(recording, name, &gpu, error))
            return false;
    }
    for (int i = 0; i < splitter->held_count; i++)
        if (!assign(splitter, recording, splitter->held[i], error))
            return false;
    return true;
}

int track_count_bursts(const struct track *track)
{
    struct power_reading rows[EXAMINED_READINGS];
    struct gpu_splitter splitter = {.held = rows};

    for (struct walk walk = {.track = track};
         splitter.held_count < EXAMINED_READINGS && walk_next(&walk);)
        if (walk.holds_s != 0)
            rows[splitter.held_count++] = walk.reading;
    count_gpus(&splitter);
    return splitter.held_count >= 5 * splitter.gpus &&
                   contrast_of(rows, splitter.held_count, splitter.within_s) > CLEAR_CONTRAST
               ? splitter.gpus
               : 1;
}

bool gpu_splitter_add(struct gpu_splitter *splitter, struct recording *recording,
                      struct power_reading reading, struct error *error)
{
    if (splitter->gpus)
        return assign(splitter, recording, reading, error);
    splitter->held[splitter->held_count++] = reading;
    return splitter->held_count < SPLITTER_ROWS || gpu_splitter_finish(splitter, recording, error);
}
