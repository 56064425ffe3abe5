/*
 * A lock cannot be read back, and a call may return before it acts. So both are judged by the
 * load: a change has acted when its kernels take their new time, and has been undone when they
 * take their old one. Each control's lease is dropped with the low setting in force, as a killed
 * job's would be, so that what is checked is the path that everything else relies on.
 *
 * This process makes no driver call, so nothing that a GPU does can keep it from ending a lease.
 */
#include "doctor/gpu_test.h"

#include <math.h>

#include "base/channel.h"
#include "base/clock.h"
#include "daemon/client/lease_client.h"
#include "doctor/load_runner.h"
#include "gpu/lock_detector.h"

#define POLL_S 0.005
#define REPLY_POLL_S 0.0002
#define SETTLE_S 0.3 /* for the queue to drain, and the latest readings to be new */
#define EFFECT_TIMEOUT_S 2
#define RESTORE_TIMEOUT_S 6

#define PHASE_PERIODS 5 /* of the counter, for which the load is on or off */
#define LEAST_PHASE_S 0.5
#define AVERAGED_PHASE_S 1.5 /* where the reading is a mean over a second */
#define MOST_PHASE_S 2
#define STEADY_PHASES 2.5

/* Shares of what was found. Both clocks are low enough for a hot GPU to hold. */
#define HIGH_CORE 0.8
#define LOW_CORE 0.55
#define LOW_MEMORY 0.8
#define LOW_LIMIT 0.7
#define VISIBLE 0.9 /* above this share of the high setting, the low one may show no effect */

#define CLOCK_TOLERANCE 0.03
#define POWER_TOLERANCE 0.1
#define SPEED_DRIFT 0.12 /* as a GPU warms; far less than any lock of ours would change it */

static const struct method {
    enum load_kind load;
    int rounds;    /* of a change up and a change down */
    double hold_s; /* for which a speed must last; a power limit's controller hunts for longer */
} methods[CONTROLS] = {
    [CONTROL_CORE] = {LOAD_ARITHMETIC, 5, 0.06},
    [CONTROL_MEMORY] = {LOAD_TRAFFIC, 3, 0.06},
    [CONTROL_LIMIT] = {LOAD_ARITHMETIC, 2, 0.3},
};

struct tester {
    struct gpu_test *gpu_test;
    const struct host *host;
    struct load_runner runner;
    const struct load_log *log;
    struct channel channel;
    struct lease_client lease;
    struct error refusal; /* the daemon's or the driver's, under this lease */
    bool changed;         /* something has been asked for since the GPU was last seen as found */
    bool in_site;         /* where the power limit follows grants, and need not be as found */
};

double point_value(const struct operating_point *point, enum control control)
{
    return control == CONTROL_CORE     ? point->core_mhz
           : control == CONTROL_MEMORY ? point->memory_mhz
                                       : point->power_w;
}

static struct operating_point read_point(const struct load_log *log, enum load_kind kind)
{
    return (struct operating_point){load_log_kernel_s(log, kind),
                                    load_log_level(log, SAMPLE_POWER),
                                    load_log_level(log, SAMPLE_CORE_CLOCK),
                                    load_log_level(log, SAMPLE_MEMORY_CLOCK),
                                    load_log_level(log, SAMPLE_LIMIT),
                                    sample_reasons(&log->samples[log->sample_count - 1])};
}

/* A load that has hung leaves an old log, which must not pass for a GPU that does not change. */
static bool reaches(const struct load_log *log, double time_s)
{
    return log->kernel_count > 0 && log->kernels[log->kernel_count - 1].seen_s >= time_s &&
           log->samples[log->sample_count - 1].at_s >= time_s;
}

static bool poll_lease(struct tester *tester)
{
    struct lease_client *lease = &tester->lease;

    if (!lease_client_poll(lease, clock_now_s(), &tester->refusal))
        return false;

    const struct error *trouble = lease->away             ? &lease->absence
                                  : lease->memory_refused ? &lease->memory_trouble
                                                          : &lease->limit_trouble;
    return !*trouble->text || fail(&tester->refusal, "%s", trouble->text);
}

/* Waits for one poll. On failure it has set the test's `trouble`, or else the `refusal`. */
static bool tick(struct tester *tester)
{
    struct error *trouble = &tester->gpu_test->trouble;

    clock_sleep(tester->lease.waiting ? REPLY_POLL_S : POLL_S);
    if (tester->host->is_interrupted(tester->host->self))
        return fail(trouble, "it was interrupted");
    return (!tester->runner.shared || load_runner_check(&tester->runner, trouble)) &&
           poll_lease(tester);
}

static bool pass_time(struct tester *tester, double seconds)
{
    for (double until_s = clock_now_s() + seconds; clock_now_s() < until_s;)
        if (!tick(tester))
            return false;
    return true;
}

static bool await_answer(struct tester *tester)
{
    while (tester->lease.waiting)
        if (!tick(tester))
            return false;
    return true;
}

static bool ask_for_lease(struct tester *tester)
{
    tester->lease =
        (struct lease_client){.daemon = channel_dial(&tester->channel, tester->host->socket,
                                                     DAEMON_MESSAGE_LIMIT, &tester->refusal)};
    if (!tester->lease.daemon.self)
        return fail(&tester->refusal, "wattshedd has stopped"); /* a report names no path */
    lease_client_request_lease(&tester->lease, tester->gpu_test->capabilities.facts.uuid,
                               clock_now_s());
    return true;
}

/* Without a lease nothing can be tried. */
static bool hold_lease(struct tester *tester)
{
    struct error *trouble = &tester->gpu_test->trouble;

    if (tester->lease.leased || (ask_for_lease(tester) && await_answer(tester)))
        return true;
    if (!*trouble->text)
        *trouble = tester->refusal;
    return false;
}

static void drop_lease(struct tester *tester)
{
    tester->in_site |= tester->lease.terms.in_site;
    lease_client_release(&tester->lease);
    tester->lease = (struct lease_client){0};
}

static bool start_load(struct tester *tester)
{
    if (!load_runner_start(&tester->runner, tester->gpu_test->capabilities.facts.uuid,
                           &tester->gpu_test->trouble))
        return false;
    tester->log = &tester->runner.shared->log;
    while (!load_runner_is_ready(&tester->runner))
        if (!tick(tester))
            return false;
    return true;
}

/* Turns the load on or off for a time, and gives the time range from when the GPU followed. */
static bool run_phase(struct tester *tester, bool on, double seconds, struct time_range *range)
{
    const struct load_log *log = tester->log;
    int first = log->kernel_count;

    tester->runner.shared->wanted = on ? LOAD_ARITHMETIC : LOAD_NONE;
    if (!pass_time(tester, seconds))
        return false;
    int end = log->kernel_count;
    range->to_s = clock_now_s();
    range->from_s = end > first ? load_log_ended_s(log, on ? first : end - 1) : range->to_s;
    return true;
}

static bool test_sensors(struct tester *tester)
{
    const struct capabilities *capabilities = &tester->gpu_test->capabilities;
    const struct load_log *log = tester->log;
    double phase_s = fmin(fmax(PHASE_PERIODS * capabilities->period_s,
                               capabilities->instant ? LEAST_PHASE_S : AVERAGED_PHASE_S),
                          MOST_PHASE_S);
    struct time_range all = {clock_now_s(), INFINITY}, edge;
    struct tally lag_s = {0};

    tester->runner.shared->samples_fast = true;
    if (!run_phase(tester, false, phase_s, &edge))
        return false;
    for (int phase = 0; phase < 3; phase++) {
        if (!run_phase(tester, phase != 1, phase_s, &edge))
            return false;
        tally_add(&lag_s, load_log_lag_s(log, edge));
    }
    if (!pass_time(tester, STEADY_PHASES * phase_s))
        return false;
    struct time_range steady = {edge.to_s, all.to_s = clock_now_s()};
    tester->runner.shared->samples_fast = false;
    tester->gpu_test->sensors = (struct sensor_test){
        .interval_s = load_log_interval_s(log, steady),
        .counter_period_s = load_log_period_s(log, SAMPLE_ENERGY, all),
        .power_period_s = load_log_period_s(log, SAMPLE_POWER, all),
        .lag_s = tally_mean(&lag_s),
        .counter_ratio = load_log_counter_ratio(log, steady),
    };
    return true;
}

/* Waits until the latest kernels are of this kind, and the readings have caught up with them. */
static bool settle(struct tester *tester, enum load_kind kind, struct operating_point *point)
{
    double settled_s = clock_now_s() + SETTLE_S + fmax(2 * tester->gpu_test->sensors.lag_s, 0);

    tester->runner.shared->wanted = kind;
    while (tick(tester)) {
        *point = read_point(tester->log, kind);
        if (reaches(tester->log, settled_s) && !isnan(point->kernel_s))
            return true;
        if (reaches(tester->log, settled_s + EFFECT_TIMEOUT_S))
            return fail(&tester->gpu_test->trouble, "the load cannot be kept running without gaps");
    }
    return false;
}

static bool choose_settings(const struct tester *tester, enum control control,
                            struct control_test *test)
{
    const struct gpu_facts *facts = &tester->gpu_test->capabilities.facts;
    const struct operating_point *found = &tester->gpu_test->found;
    struct setting_range range = tester->lease.setting_range;
    double core_mhz = fmin(found->core_mhz, range.top_mhz);
    int *asked = test->asked;

    if (control == CONTROL_CORE) {
        for (int direction = DOWN; direction <= UP; direction++) {
            double most_mhz = (direction == UP ? HIGH_CORE : LOW_CORE) * core_mhz;
            int clock = index_at_most(facts->core_mhz, facts->clock_count, most_mhz);
            asked[direction] = max_int(facts->core_mhz[clock], range.low_mhz);
        }
        return asked[DOWN] < VISIBLE * asked[UP] ||
               fail(&test->reason, "it runs too near the lowest clock that is allowed");
    }
    if (control == CONTROL_MEMORY) {
        if (facts->memory_count < 2)
            return fail(&test->reason, "the GPU has no choice of memory clocks");
        asked[UP] = facts->memory_mhz[0];
        asked[DOWN] = facts->memory_mhz[index_at_most(facts->memory_mhz, facts->memory_count,
                                                      LOW_MEMORY * asked[UP])];
        return true;
    }
    asked[UP] = range.found_limit_w;
    asked[DOWN] = max_int((int)(LOW_LIMIT * fmin(found->power_w, asked[UP])), range.least_limit_w);
    return asked[DOWN] < asked[UP] || fail(&test->reason, "no lower limit can be set");
}

/* What one change did. Either figure is NAN if it was not seen. */
struct effect {
    bool acted;
    double call_s, delay_s;
};

static bool change(struct tester *tester, enum control control, int setting, struct effect *effect)
{
    struct lease_client *lease = &tester->lease;
    const struct load_log *log = tester->log;
    double before_s = load_log_kernel_s(log, methods[control].load);
    int first = log->kernel_count;
    struct speed_change speed;

    *(control == CONTROL_CORE     ? &lease->wanted_mhz
      : control == CONTROL_MEMORY ? &lease->wanted_memory_mhz
                                  : &lease->wanted_w) = setting;
    tester->changed = true;
    double asked_s = clock_now_s();
    if (!poll_lease(tester) || !await_answer(tester))
        return false;
    *effect = (struct effect){.call_s = clock_now_s() - asked_s, .delay_s = NAN};
    do {
        if (!tick(tester))
            return false;
        speed = load_log_find_change(log, first, methods[control].load, before_s);
        if (speed.held_s >= methods[control].hold_s)
            effect->delay_s = greater(speed.at_s - asked_s, 0);
    } while (isnan(effect->delay_s) && !reaches(log, asked_s + effect->call_s + EFFECT_TIMEOUT_S));
    effect->acted = !isnan(speed.at_s);
    return true;
}

static bool is_as_asked(const struct control_test *test, enum control control,
                        enum direction direction)
{
    double excess = point_value(&test->points[direction], control) / test->asked[direction] - 1;

    return !(control == CONTROL_LIMIT ? excess > POWER_TOLERANCE : fabs(excess) > CLOCK_TOLERANCE);
}

/* Kernels may keep their speed under a setting that the sensors show to be in force. */
static enum verdict judge_no_effect(const struct tester *tester, enum control control,
                                    const struct control_test *test)
{
    double found = point_value(&tester->gpu_test->found, control);

    return test->asked[DOWN] > VISIBLE * found ||
                   point_value(&test->points[DOWN], control) < VISIBLE * found
               ? VERDICT_ACCEPTED
               : VERDICT_IGNORED;
}

/* The first change is not timed, as it waits for the journal and starts from another setting. */
static bool alternate(struct tester *tester, enum control control, struct control_test *test)
{
    const struct method *method = &methods[control];
    struct effect effect = {.acted = true};
    int changes = 0;

    for (; effect.acted && changes <= DIRECTIONS * method->rounds; changes++) {
        enum direction direction = changes % DIRECTIONS;

        if (!change(tester, control, test->asked[direction], &effect))
            return false;
        if (changes > 0 || !effect.acted)
            window_add(&test->call_s, effect.call_s);
        if (changes > 0 && !isnan(effect.delay_s))
            window_add(&test->delay_s[direction], effect.delay_s);
        if (!test->seen[direction] && !settle(tester, method->load, &test->points[direction]))
            return false;
        test->seen[direction] = true;
    }
    if (changes == 1) {
        test->verdict = judge_no_effect(tester, control, test);
        return true;
    }
    bool exact = (effect.acted || fail(&test->reason, "change %d had no effect", changes)) &&
                 ((is_as_asked(test, control, DOWN) && is_as_asked(test, control, UP)) ||
                  fail(&test->reason, "the GPU did not run as it was asked to"));
    test->verdict = exact ? VERDICT_WORKS : VERDICT_INEXACT;
    return true;
}

static void test_control(struct tester *tester, enum control control)
{
    struct control_test *test = &tester->gpu_test->controls[control];
    enum load_kind kind = methods[control].load;
    struct operating_point unused;

    /* The memory clock has a new lease, whose daemon needs a moment to see whether it is locked. */
    bool answered = hold_lease(tester) &&
                    (!choose_settings(tester, control, test) ||
                     ((kind == LOAD_ARITHMETIC ||
                       (pass_time(tester, CLOCK_SETTLING_S) && settle(tester, kind, &unused))) &&
                      alternate(tester, control, test)));
    if (answered)
        return;
    bool cut_short = *tester->gpu_test->trouble.text;
    test->verdict = cut_short ? VERDICT_UNTRIED : VERDICT_FAILED;
    test->reason = cut_short ? tester->gpu_test->trouble : tester->refusal;
}

static bool differs(double now, double found, double tolerance)
{
    return fabs(now / found - 1) > tolerance;
}

/* At its power limit a GPU's speed varies by itself, and no lock is what holds it back. */
static bool has_changed_speed(const struct operating_point *now,
                              const struct operating_point *found)
{
    const struct operating_point *slower = now->kernel_s > found->kernel_s ? now : found;

    return differs(now->kernel_s, found->kernel_s, SPEED_DRIFT) &&
           !(slower->reasons & THROTTLE_POWER_CAP);
}

static enum restoration compare(const struct operating_point *now,
                                const struct operating_point *found, bool in_site,
                                struct error *doubt)
{
    static const char hint[] = "run sudo wattshedd --restore";

    if (isnan(now->kernel_s) || (isnan(now->limit_w) && !isnan(found->limit_w))) {
        error_set(doubt, false, "its speed or its power limit can no longer be read");
        return UNCHECKED;
    }
    if (!in_site && differs(now->limit_w, found->limit_w, 0))
        error_set(doubt, false, "its power limit was %g W and is now %g W (%s)", found->limit_w,
                  now->limit_w, hint);
    else if (differs(now->memory_mhz, found->memory_mhz, CLOCK_TOLERANCE))
        error_set(doubt, false, "its memory clock was %.0f MHz and is now %.0f MHz (%s)",
                  found->memory_mhz, now->memory_mhz, hint);
    else if (has_changed_speed(now, found))
        error_set(doubt, false, "it ran the load at %.0f MHz and now runs it at %.0f MHz (%s)",
                  found->core_mhz, now->core_mhz,
                  now->kernel_s < found->kernel_s ? "if you had locked its clock, lock it again"
                  : now->reasons & THROTTLE_HEAT_OR_SUPPLY
                      ? "heat or a lack of power is holding it down"
                      : hint);
    else
        return RESTORED;
    return NOT_RESTORED;
}

/* A daemon grants a lease only when it has undone all that the one before did. */
static void ask_daemon(struct tester *tester, struct error *doubt)
{
    double until_s = clock_now_s() + RESTORE_TIMEOUT_S;

    if (ask_for_lease(tester)) {
        error_set(&tester->refusal, false, "wattshedd is not answering");
        while (poll_lease(tester) && tester->lease.waiting && clock_now_s() < until_s)
            clock_sleep(POLL_S);
    }
    error_set(doubt, false, "no load was left to check it with; %s",
              tester->lease.leased ? "wattshedd has undone its changes" : tester->refusal.text);
    drop_lease(tester);
}

/* This goes on after an interruption. */
static void restore(struct tester *tester)
{
    struct gpu_test *gpu_test = tester->gpu_test;
    double settled_s = clock_now_s() + SETTLE_S;
    struct error trouble;

    drop_lease(tester);
    tester->runner.shared->wanted = LOAD_ARITHMETIC;
    for (; tester->changed; clock_sleep(POLL_S)) {
        tester->host->is_interrupted(tester->host->self);
        if (!load_runner_check(&tester->runner, &trouble)) {
            gpu_test->trouble = *gpu_test->trouble.text ? gpu_test->trouble : trouble;
            gpu_test->restoration = UNCHECKED;
            ask_daemon(tester, &gpu_test->doubt);
            return;
        }
        if (!reaches(tester->log, settled_s))
            continue;
        struct operating_point now = read_point(tester->log, LOAD_ARITHMETIC);
        gpu_test->restoration = compare(&now, &gpu_test->found, tester->in_site, &gpu_test->doubt);
        tester->changed = gpu_test->restoration != RESTORED;
        if (reaches(tester->log, settled_s + RESTORE_TIMEOUT_S))
            return;
    }
}

void gpu_test_run(struct gpu_test *gpu_test, const struct host *host)
{
    struct tester tester = {.gpu_test = gpu_test, .host = host};

    gpu_test->loaded = hold_lease(&tester) && start_load(&tester) && test_sensors(&tester) &&
                       settle(&tester, LOAD_ARITHMETIC, &gpu_test->found);
    if (!gpu_test->loaded && !*gpu_test->trouble.text)
        gpu_test->trouble = tester.refusal;
    for (enum control control = 0;
         control < CONTROLS && !*gpu_test->trouble.text && gpu_test->restoration == RESTORED;
         control++) {
        test_control(&tester, control);
        restore(&tester);
    }
    drop_lease(&tester);
    load_runner_stop(&tester.runner);
}
