/* The limits in force never add up to more than the budget, whatever fails. */
#include <math.h>

#include "support/virtual_site.h"

#include "support/draw.h"

enum { SCHEDULES = 1000, NODES = 6, GPUS = 2, RACKS = 2, JOBS = 4, FAULTS = 24 };

#define LIFETIME_S 3
#define OTHER_W 150

static int pick(struct virtual_site *site, int count)
{
    return random_below(&site->random, count);
}

/* The other load wanders by 20% about its mean, and rises by less than the margin in 23 s. */
static void fit_meters(struct virtual_site *site)
{
    int metered = 1 + pick(site, (1 << site->site.limit_count) - 1);

    site->wander =
        (struct wander){1.0 / 3, draw_between(&site->random, 300, 500), 0.4 * pick(site, 2)};
    site->meter_terms = (struct meter_terms){.age_s = 2, .margin = 0.1};
    for (int limit = 0; limit < site->site.limit_count; limit++)
        if (metered >> limit & 1)
            site->meters[limit].period_s = draw_between(&site->random, 0.3, 0.9);
}

/* Often the safe shares fill the budget, which leaves no slack to hide a mistake in. */
static struct virtual_site *draw_site(uint64_t seed, bool metered)
{
    struct virtual_site *site = virtual_site_create(NODES, GPUS, GPUS * 220, OTHER_W, 0, seed);
    double safe_w = NODES * (GPUS * 220 + OTHER_W);

    site->lifetime_s = LIFETIME_S;
    site->ramp_w_per_s = seed % 4 ? INFINITY : 200;
    site->limits[SITE].power_w = safe_w * greater(draw_between(&site->random, 0.8, 1.3), 1);
    for (int rack = 1; rack <= RACKS; rack++)
        site->limits[site->site.limit_count++] = (struct fleet_limit){
            "rack", safe_w / RACKS * draw_between(&site->random, 1, 1.4), SITE};
    for (int job = 0; job < JOBS; job++)
        site->jobs[job] = (struct virtual_job){
            .claims.pausable = job % 2, .demand_w = draw_between(&site->random, LEAST_W, 450)};
    for (int node = 0; node < NODES; node++) {
        site->listed[node].limit = 1 + node % RACKS;
        for (int gpu = 0; gpu < GPUS; gpu++)
            site->nodes[node].gpus[gpu].job = pick(site, JOBS + 1) - 1;
    }
    if (metered)
        fit_meters(site);
    virtual_site_open(site);
    coordinator_start(site, 1);
    return site;
}

static enum health flip_freeze(enum health health)
{
    return health == DOWN ? DOWN : health == UP ? FROZEN : UP;
}

static void upset_node(struct virtual_site *site, int number)
{
    struct virtual_node *node = &site->nodes[number];

    switch (pick(site, 8)) {
    case 0:
        node->health = DOWN;
        break;
    case 1:
        node_stop(site, number);
        break;
    case 2:
        node->health = flip_freeze(node->health);
        break;
    case 3:
        node->mute ^= true;
        break;
    case 4:
        node->deaf ^= true;
        break;
    case 5:
        node->gpus[pick(site, GPUS)].hung ^= true;
        break;
    default:
        node_start(site, number);
    }
}

static void upset_coordinator(struct virtual_site *site, int which)
{
    struct virtual_coordinator *it = &site->coordinators[which];

    switch (it->health == DOWN ? 0 : pick(site, 5)) {
    case 0:
        coordinator_start(site, which);
        break;
    case 1:
        it->cut_off ^= true;
        break;
    case 2:
        it->health = flip_freeze(it->health);
        break;
    case 3:
        election_end(&it->election);
        __attribute__((fallthrough));
    default:
        coordinator_kill(site, which);
    }
}

static void upset(struct virtual_site *site, struct curtailment *event)
{
    int kind = pick(site, 20);

    if (site->meter_terms.age_s > 0 && pick(site, 3) == 0)
        site->meters[pick(site, 1 + RACKS)].fault = pick(site, 2) * pick(site, METER_FAULTS);
    if (kind < 7) {
        upset_node(site, pick(site, NODES));
    } else if (kind < 11) {
        upset_coordinator(site, pick(site, COORDINATORS));
    } else if (kind < 12 || site->broker_down) {
        site->broker_down ^= true;
    } else if (kind < 14) {
        site->fault_rate = pick(site, 2) * draw_between(&site->random, 0, 0.3);
    } else if (kind < 16) {
        *event = (struct curtailment){
            0, VIRTUAL_EPOCH_S + site->now_s + draw_between(&site->random, 1, 8),
            draw_between(&site->random, 0.5, 1) * site->limits[SITE].power_w};
        site->curtailments = (struct curtailments){1, event, false};
    } else {
        site->jobs[pick(site, JOBS)].demand_w = draw_between(&site->random, IDLE_W, 450);
        site->nodes[pick(site, NODES)].gpus[pick(site, GPUS)].job = pick(site, JOBS + 1) - 1;
    }
}

static void mend(struct virtual_site *site)
{
    site->broker_down = false;
    site->fault_rate = 0;
    site->curtailments.count = 0;
    for (int limit = 0; limit <= RACKS; limit++)
        site->meters[limit].fault = SOUND;
    for (int which = 0; which < COORDINATORS; which++) {
        site->coordinators[which].cut_off = false;
        if (site->coordinators[which].health == DOWN)
            coordinator_start(site, which);
        site->coordinators[which].health = UP;
    }
    for (int number = 0; number < NODES; number++) {
        struct virtual_node *node = &site->nodes[number];

        for (int gpu = 0; gpu < GPUS; gpu++)
            node->gpus[gpu].hung = false;
        if (node->health == DOWN)
            node_start(site, number);
        node->health = UP;
        node->mute = node->deaf = false;
    }
}

static int count_at_their_shares(struct virtual_site *site)
{
    const struct virtual_coordinator *leader = virtual_leader(site);
    int count = 0;

    for (int i = 0; leader && i < leader->coordinator.list.names.count; i++) {
        const struct site_job *job = &leader->coordinator.list.jobs[i];

        for (const struct job_gpu *member = job->members; member; member = member->next)
            count += site->nodes[member->node].gpus[member->gpu].limit_w == job->share_w;
    }
    return count;
}

/* A coordinator that granted nothing would keep the guarantee too. Shares move as demands fade. */
static void check_recovery(struct virtual_site *site)
{
    for (int tick = 0; tick < 20 && count_at_their_shares(site) < NODES * GPUS; tick++)
        virtual_site_run(site, site->tick_s);
    assert_int_equal(count_at_their_shares(site), NODES * GPUS);
    double other_w = virtual_leader(site)->coordinator.others.counted_w[SITE];
    assert_between(virtual_limits_w(site, SITE) - NODES * OTHER_W + other_w,
                   0.85 * NODES * (GPUS * 220 + OTHER_W), INFINITY);
}

static void run_schedules(bool metered)
{
    long takeovers = 0, raises = 0, stale_grants = 0, freed_ticks = 0, excused_ticks = 0;

    for (int seed = 1; seed <= SCHEDULES; seed++) {
        struct curtailment event;

        set_case("seed %d", seed);
        struct virtual_site *site = draw_site(seed, metered);
        virtual_site_run(site, (metered ? 8 : 1.5) * LIFETIME_S);
        for (int fault = 0; fault < FAULTS; fault++) {
            upset(site, &event);
            virtual_site_run(site, 4 * square(random_uniform(&site->random)));
        }
        mend(site);
        virtual_site_run(site, 4 * LIFETIME_S);
        check_recovery(site);
        takeovers += site->takeovers - 1;
        raises += site->raises;
        stale_grants += site->stale_grants;
        freed_ticks += site->freed_ticks;
        excused_ticks += site->excused_ticks;
        virtual_site_free(site);
    }
    print_message("%ld takeovers, %ld raises and %ld refused grants\n", takeovers, raises,
                  stale_grants);
    assert_true(takeovers > SCHEDULES && raises > 10L * SCHEDULES && stale_grants > SCHEDULES);
    if (metered)
        print_message("%ld ticks with freed power, and %ld over a limit because of a lost GPU\n",
                      freed_ticks, excused_ticks);
    assert_int_equal(freed_ticks > 10L * SCHEDULES, metered);
}

TEST(it_holds_through_a_thousand_schedules_of_faults)
{
    run_schedules(false);
}

TEST(it_holds_through_them_with_meters_that_fail_too)
{
    run_schedules(true);
}

static struct held_grants some_permits(void)
{
    return (struct held_grants){.incarnation = 7, .count = 1, .items = {{150, 200, 0, false}}};
}

static bool take(struct held_grants *held_grants, long revision, long serial, int limit_w,
                 double now_s)
{
    return held_grants_accept(
        held_grants, &(struct grant){{revision, serial}, 7, now_s, 10, 1, {limit_w}, {true}},
        now_s);
}

TEST(an_expired_grant_leaves_the_lesser_of_itself_and_the_safe_share)
{
    struct held_grants held_grants = some_permits();

    assert_int_equal(held_limit_w(held_grants.items, 100), 150);
    assert_true(take(&held_grants, 3, 1, 350, 100));
    assert_int_equal(held_limit_w(held_grants.items, 109.9), 350);
    assert_int_equal(held_limit_w(held_grants.items, 110), 200);
    assert_true(held_grant_pauses(held_grants.items, 109.9) &&
                !held_grant_pauses(held_grants.items, 110));
    assert_true(take(&held_grants, 3, 2, 120, 101));
    assert_int_equal(held_limit_w(held_grants.items, 500), 120);
}

TEST(a_node_refuses_older_grants_and_those_for_another_incarnation)
{
    struct held_grants held_grants = some_permits();
    struct grant late = {{9, 1}, 7, 100, 10, 1, {400}, {false}}, others = late;

    assert_true(take(&held_grants, 5, 4, 300, 100));
    assert_false(take(&held_grants, 4, 9, 400, 101));
    assert_false(take(&held_grants, 5, 4, 400, 101));
    assert_false(take(&held_grants, 4, 9, 400, 150));
    assert_false(held_grants_accept(&held_grants, &late, 110));
    others.incarnation++;
    assert_false(held_grants_accept(&held_grants, &others, 101));
    assert_int_equal(held_grants.items->granted_w, 300);
    assert_true(take(&held_grants, 1, 1, 250, 201)); /* the store has been made anew */
}

RUN_TESTS(T(it_holds_through_a_thousand_schedules_of_faults),
          T(it_holds_through_them_with_meters_that_fail_too),
          T(an_expired_grant_leaves_the_lesser_of_itself_and_the_safe_share),
          T(a_node_refuses_older_grants_and_those_for_another_incarnation))
