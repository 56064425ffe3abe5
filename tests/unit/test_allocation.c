/* The split of a budget and the choice of jobs to pause, against brute force. */
#include "support/support.h"

#include <math.h>

#include "base/random.h"
#include "site/allocation/allocation.h"
#include "site/allocation/fleet.h"

enum { JOBS_MAX = 5, POINTS_MAX = 5, LIMITS_MAX = 4, CASES = 1000 };

struct small_fleet {
    struct fleet fleet;
    struct fleet_job jobs[JOBS_MAX];
    struct fleet_limit limits[LIMITS_MAX];
    struct power_point points[JOBS_MAX][POINTS_MAX];
    int least_w[JOBS_MAX];
};

/* Throughput follows no law. A floor is that of a point which beats all before it. */
static void draw_job(struct random *random, struct small_fleet *small, int index)
{
    struct power_point *points = small->points[index];
    int count = 1 + random_below(random, POINTS_MAX), power_w = random_below(random, 3);
    double best = 0, floor = 0;

    small->least_w[index] = power_w + 1;
    for (int i = 0; i < count; i++) {
        power_w += i ? 1 + random_below(random, 3) : 1;
        points[i] = (struct power_point){power_w, 1 + random_below(random, 4 + 4 * i)};
        if (points[i].throughput > best && random_below(random, 6) == 0) {
            floor = points[i].throughput;
            small->least_w[index] = power_w;
        }
        best = greater(best, points[i].throughput);
    }
    small->jobs[index] = (struct fleet_job){.gpus = 1 + random_below(random, 4),
                                            .curve = {points, count},
                                            .weight = 1 + random_below(random, 3),
                                            .floor = floor / best};
    small->jobs[index].limit = random_below(random, small->fleet.limit_count);
}

/* All powers are whole watts, and so some best split's are too. */
static void draw_fleet(int seed, int least_spare_w, struct small_fleet *small)
{
    struct random random = random_stream(8, seed);
    struct fleet *fleet = &small->fleet;
    double needs_w[LIMITS_MAX] = {0};

    set_case("seed %d", seed);
    *fleet = (struct fleet){small->jobs, small->limits, 1 + seed % JOBS_MAX,
                            1 + random_below(&random, LIMITS_MAX)};
    for (int i = 0; i < fleet->limit_count; i++)
        small->limits[i] = (struct fleet_limit){"", 0, i ? random_below(&random, i) : NO_LIMIT};
    for (int job = 0; job < fleet->job_count; job++) {
        draw_job(&random, small, job);
        fleet_add_load(fleet, job, small->least_w[job], needs_w);
    }
    for (int i = 0; i < fleet->limit_count; i++)
        small->limits[i].power_w =
            greater(needs_w[i] + least_spare_w + random_below(&random, 10), 0);
}

static bool fits(const struct fleet *fleet, const double *power_w)
{
    double loads_w[LIMITS_MAX] = {0};

    for (int job = 0; job < fleet->job_count; job++)
        for (int i = fleet->jobs[job].limit; i >= 0; i = fleet->limits[i].parent)
            loads_w[i] += power_w[job];
    for (int i = 0; i < fleet->limit_count; i++)
        if (loads_w[i] > fleet->limits[i].power_w + 1e-9)
            return false;
    return true;
}

static double keeps(const struct fleet_job *job, double power_w)
{
    const struct power_point *p = job->curve.points;
    double best = p->throughput, throughput = p->throughput;

    for (int i = 1; i < job->curve.count; i++) {
        double share = (power_w - p[i - 1].power_w) / (p[i].power_w - p[i - 1].power_w);

        throughput += clamp(share, 0, 1) * (p[i].throughput - p[i - 1].throughput);
        best = greater(best, p[i].throughput);
    }
    return throughput / best;
}

/* By weight; or -1 if a limit or a floor is broken. */
static double judge(const struct fleet *fleet, const double *power_w)
{
    double kept = 0, weight_sum = 0;

    if (!fits(fleet, power_w))
        return -1;
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double share = keeps(job, power_w[i]);

        if (share < job->floor - 1e-9 || power_w[i] < job->curve.points->power_w)
            return -1;
        kept += job->weight * job->gpus * share;
        weight_sum += job->weight * job->gpus;
    }
    return kept / weight_sum;
}

static double try_every_split(const struct small_fleet *small)
{
    const struct fleet *fleet = &small->fleet;
    double power_w[JOBS_MAX], best = -1;

    for (int job = 0; job < fleet->job_count; job++)
        power_w[job] = small->least_w[job];
    for (int digit = 0; digit < fleet->job_count;) {
        best = greater(best, judge(fleet, power_w));
        for (digit = 0; digit < fleet->job_count; digit++) {
            power_w[digit]++;
            if (fits(fleet, power_w))
                break;
            power_w[digit] = small->least_w[digit];
        }
    }
    return best;
}

TEST(small_fleets_get_the_best_split_and_no_power_that_does_nothing)
{
    int beats_equal = 0;

    for (int seed = 0; seed < CASES; seed++) {
        SCRATCH(arena);
        struct small_fleet small;
        struct allocation chosen, equal;
        struct error error;

        draw_fleet(seed, 0, &small);
        require(fleet_allocate(&small.fleet, &arena, &chosen, &error) &&
                fleet_limit_equally(&small.fleet, &arena, &equal, &error));
        assert_near(judge(&small.fleet, chosen.power_w), try_every_split(&small), 2e-7);
        assert_near(chosen.weighted, judge(&small.fleet, chosen.power_w), 1e-12);
        assert_near(chosen.bound, chosen.weighted, 2e-7);
        for (int job = 0; job < small.fleet.job_count; job++)
            assert_true(chosen.power_w[job] < small.least_w[job] + 1e-3 ||
                        keeps(&small.jobs[job], chosen.power_w[job] - 1e-3) <
                            keeps(&small.jobs[job], chosen.power_w[job]));

        assert_near(equal.weighted, judge(&small.fleet, equal.power_w), 1e-12);
        assert_between(equal.weighted, 0, chosen.weighted + 2e-7);
        beats_equal += equal.weighted < chosen.weighted - 0.01;
    }
    assert_between(beats_equal, CASES / 5.0, CASES);
}

/* The weight that is paused, or INFINITY if the rest do not fit. */
static double judge_pause(const struct small_fleet *small, unsigned paused, double idle_w)
{
    double power_w[JOBS_MAX], weight_sum = 0;

    for (int i = 0; i < small->fleet.job_count; i++) {
        const struct fleet_job *job = &small->jobs[i];

        power_w[i] = paused >> i & 1 ? idle_w * job->gpus : small->least_w[i];
        weight_sum += paused >> i & 1 ? job->weight * job->gpus : 0;
    }
    return fits(&small->fleet, power_w) ? weight_sum : INFINITY;
}

TEST(pausing_the_named_jobs_is_enough_and_each_of_them_is_needed)
{
    int refused = 0, hopeless = 0, best = 0;

    for (int seed = 0; seed < CASES; seed++) {
        SCRATCH(arena);
        double idle_w = seed % 2 * 0.5, least = INFINITY;
        struct small_fleet small;
        struct shortfall shortfall;
        struct allocation chosen;
        struct error error;
        unsigned paused = 0;

        draw_fleet(seed, -7, &small);
        require(shortfall_find(&small.fleet, idle_w, &arena, &shortfall, &error));
        for (unsigned set = 0; set < 1U << small.fleet.job_count; set++)
            least = lesser(least, judge_pause(&small, set, idle_w));
        assert_int_equal(shortfall.short_w > 0, least > 0);
        assert_int_equal(fleet_allocate(&small.fleet, &arena, &chosen, &error), least == 0);
        assert_int_equal(shortfall.curable, least < INFINITY);
        hopeless += !shortfall.curable;
        if (!shortfall.curable || least == 0)
            continue;

        for (int job = 0; job < small.fleet.job_count; job++)
            paused |= (unsigned)shortfall.paused[job] << job;
        assert_int_equal(shortfall.paused_count, __builtin_popcount(paused));
        assert_between(judge_pause(&small, paused, idle_w), least,
                       2 * small.fleet.limit_count * least);
        for (unsigned rest = paused; rest; rest &= rest - 1)
            assert_true(isinf(judge_pause(&small, paused ^ (rest & -rest), idle_w)));
        refused++;
        best += judge_pause(&small, paused, idle_w) == least;
    }
    assert_between(hopeless, CASES / 20.0, CASES);
    assert_between(refused, CASES / 4.0, CASES);
    assert_between(best, 0.9 * refused, refused);
}

/* Cuts alone would try every subset of these, and the hulls would leave one job half way up. */
TEST(of_many_alike_jobs_with_convex_curves_only_some_get_power)
{
    enum { ALIKE = 60 };
    SCRATCH(arena);
    struct power_point points[] = {{100, 0}, {200, 0.05}, {280, 0.8}, {300, 0.9}, {400, 1}};
    struct fleet_limit site = {"", ALIKE * 100 + 30 * 200 - 70, NO_LIMIT};
    struct fleet_job jobs[ALIKE];
    struct allocation chosen;
    struct error error;

    for (int i = 0; i < ALIKE; i++)
        jobs[i] = (struct fleet_job){"", 1, {points, COUNT_OF(points)}, 1, 0, SITE};
    require(fleet_allocate(&(struct fleet){jobs, &site, ALIKE, 1}, &arena, &chosen, &error));
    assert_near(chosen.throughput * ALIKE, 30 * 0.9 - 70 * 0.005, 1e-9);
    assert_near(chosen.loads_w[SITE], site.power_w, 1e-6);
}

TEST(a_site_without_jobs_draws_nothing)
{
    SCRATCH(arena);
    struct fleet_limit limits[] = {{"", 100, NO_LIMIT}, {"", 50, SITE}};
    struct allocation chosen;
    struct error error;

    require(fleet_allocate(&(struct fleet){NULL, limits, 0, 2}, &arena, &chosen, &error));
    assert_near(chosen.loads_w[SITE], 0, 0);
    assert_near(chosen.throughput, 1, 0);
}

RUN_TESTS(T(small_fleets_get_the_best_split_and_no_power_that_does_nothing),
          T(pausing_the_named_jobs_is_enough_and_each_of_them_is_needed),
          T(of_many_alike_jobs_with_convex_curves_only_some_get_power),
          T(a_site_without_jobs_draws_nothing))
