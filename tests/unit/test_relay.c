/*
 * Relays in virtual time: the test is their all-gather, and the main session's end of the
 * multiplexer.
 */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <wattshed/wattshed.h>

#include "base/environment.h"
#include "rank/mux.h"
#include "rank/relay.h"

enum { RANKS = 4, NODES = 2, MANY_OPS = 2000, ROUNDS_MAX = 100 };

struct cluster {
    struct relay relays[RANKS];
    struct route routes[RANKS];
    struct link links[RANKS];
    struct channel muxes[RANKS], far_end;
    struct link session;
    struct mux mux;
    struct arrivals arrivals[NODES];

    void (*garble)(struct packet_header *header); /* the last rank's */
    double now_s;
    int rounds;
    bool ended;
    size_t bytes_down;
    struct error trouble;
};

static struct cluster *open_cluster(const uint64_t session_ids[static RANKS])
{
    struct cluster *cluster = calloc(1, sizeof *cluster);
    int ends[2];

    require(cluster && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    cluster->session = channel_open(&cluster->far_end, ends[1], SESSION_MESSAGE_LIMIT);
    for (int i = 0; i < RANKS; i++) {
        struct relay_options options = {i,
                                        RANKS,
                                        session_ids[i],
                                        &cluster->routes[i],
                                        &cluster->muxes[i],
                                        &cluster->arrivals[i * NODES / RANKS]};

        channel_open(options.mux, i == 0 ? ends[0] : -1, SESSION_MESSAGE_LIMIT);
        cluster->links[i] = route_open(options.route, i, (struct link){0}, NULL);
        assert_true(relay_open(&cluster->relays[i], &options));
    }
    return cluster;
}

static struct cluster *open_two_nodes(void)
{
    return open_cluster((const uint64_t[]){7, 7, 9, 9});
}

static void read_mux(struct cluster *cluster)
{
    for (json_t *message; link_receive(&cluster->session, &message) == ARRIVED;
         json_decref(message))
        if (message_type(message) == MESSAGE_ENVELOPE)
            mux_take(&cluster->mux, message);
        else if (message_type(message) == MESSAGE_TROUBLE)
            error_set(&cluster->trouble, false, "%s", read_trouble(message));
}

/* Calls of different sizes or numbers would hang a real all-gather, so every round checks both. */
static void run_round(struct cluster *cluster)
{
    struct relay *relays = cluster->relays;
    size_t sizes[RANKS];
    enum next_round next[RANKS];

    mux_flush(&cluster->mux, &cluster->session);
    for (int i = 0; i < RANKS; i++)
        sizes[i] = relay_prepare(&relays[i], false, cluster->now_s);
    if (cluster->garble)
        cluster->garble(&relays[RANKS - 1].packet.header);
    cluster->bytes_down += relays[0].packet.header.length;

    for (int i = 0; i < RANKS; i++) {
        assert_int_equal(sizes[i], sizes[0]);
        for (int from = 0; from < (i == 0 ? RANKS : 1); from++)
            memcpy(relays[i].packets + from * sizes[0], &relays[from].packet, sizes[0]);
        next[i] = relay_receive(&relays[i], cluster->now_s);
        assert_int_equal(next[i], next[0]);
    }
    cluster->rounds++;
    cluster->now_s += next[0] == ROUND_AFTER_PERIOD ? RELAY_PERIOD_S : 0;
    cluster->ended = next[0] == NO_ROUND;
    for (int i = 0; cluster->ended && i < RANKS; i++)
        relay_close(&relays[i], NULL);
    read_mux(cluster);
}

static void run_for(struct cluster *cluster, double seconds)
{
    for (double until_s = cluster->now_s + seconds; !cluster->ended && cluster->now_s < until_s;) {
        assert_true(cluster->rounds < ROUNDS_MAX);
        run_round(cluster);
    }
}

static void close_cluster(struct cluster *cluster)
{
    for (int i = 0; i < RANKS; i++) {
        if (!cluster->ended)
            relay_close(&cluster->relays[i], NULL);
        route_free(&cluster->routes[i]);
    }
    link_close(&cluster->session);
    mux_free(&cluster->mux);
    free(cluster);
}

static struct op_list many_ops(int core_mhz)
{
    struct op_list ops = {0};

    for (int i = 0; i < MANY_OPS; i++)
        assert_true(
            op_list_add(&ops, (struct op_entry){{1, FORWARD, i}, 0.25, .core_mhz = core_mhz}));
    return ops;
}

static json_t *long_report(long step)
{
    struct step_report report = {.step = step, .ops = many_ops(0)};
    json_t *message = message_step(&report);

    op_list_free(&report.ops);
    return message;
}

/* Without a clock it is a baseline order. */
static json_t *long_order(long step, int core_mhz)
{
    struct order order = {.step = step, .ops = core_mhz ? many_ops(core_mhz) : (struct op_list){0}};
    json_t *message = message_order(&order);

    op_list_free(&order.ops);
    return message;
}

static void expect_message(const struct link *link, json_t *expected)
{
    json_t *message = NULL;

    assert_int_equal(link_receive(link, &message), ARRIVED);
    assert_true(json_equal(message, expected));
    json_decref(message);
    json_decref(expected);
}

static enum arrival next_arrival(const struct link *link)
{
    json_t *message = NULL;
    enum arrival arrival = link_receive(link, &message);

    json_decref(message);
    return arrival;
}

TEST(ranks_under_one_session_gather_only_twice)
{
    struct cluster *cluster = open_cluster((const uint64_t[]){7, 7, 7, 7});

    run_for(cluster, 1);
    assert_true(cluster->ended);
    assert_int_equal(cluster->rounds, 2);
    assert_string_equal(cluster->trouble.text, "");
    close_cluster(cluster);
}

TEST(long_reports_from_before_the_handshake_arrive_in_order_and_only_from_other_sessions)
{
    struct cluster *cluster = open_two_nodes();

    for (int i = 0; i < RANKS; i++)
        for (int step = 0; step < 2; step++)
            link_send(&cluster->links[i], long_report(10 * i + step));
    run_for(cluster, 2 * RELAY_PERIOD_S);

    assert_null(cluster->mux.remotes[1].link.self);
    for (int i = 2; i < RANKS; i++)
        for (int step = 0; step < 2; step++)
            expect_message(&cluster->mux.remotes[i].link, long_report(10 * i + step));
    close_cluster(cluster);
}

TEST(each_rank_gets_its_own_orders_and_a_plan_travels_once)
{
    static const int core_mhz[][2] = {{900, 900}, {900, 900}, {0, 0}, {900, 900}, {900, 1200}};
    struct cluster *cluster = open_two_nodes();
    json_t *plan = long_order(0, 900);
    double plan_size = (double)json_dumpb(plan, NULL, 0, JSON_COMPACT);

    for (int i = 2; i < RANKS; i++)
        link_send(&cluster->links[i], long_report(0));
    run_for(cluster, 2 * RELAY_PERIOD_S);
    for (int step = 0; step < COUNT_OF(core_mhz); step++)
        for (int i = 0; i < 2; i++)
            link_send(&cluster->mux.remotes[2 + i].link, long_order(step, core_mhz[step][i]));
    run_for(cluster, RELAY_PERIOD_S);

    for (int i = 0; i < 2; i++) {
        for (int step = 0; step < COUNT_OF(core_mhz); step++)
            expect_message(&cluster->links[2 + i], long_order(step, core_mhz[step][i]));
        assert_int_equal(next_arrival(&cluster->links[2 + i]), NOTHING_YET);
    }
    assert_between((double)cluster->bytes_down / plan_size, 2, 2.1);
    json_decref(plan);
    close_cluster(cluster);
}

TEST(when_a_rank_leaves_the_others_last_reports_still_arrive)
{
    struct cluster *cluster = open_two_nodes();

    run_for(cluster, 1);
    link_close(&cluster->links[0]);
    run_for(cluster, RELAY_GRACE_S / 2);
    link_send(&cluster->links[3], long_report(5));
    run_for(cluster, 2 * RELAY_GRACE_S);

    assert_true(cluster->ended);
    expect_message(&cluster->mux.remotes[3].link, long_report(5));
    assert_int_equal(next_arrival(&cluster->links[3]), LINK_ENDED);
    close_cluster(cluster);
}

TEST(when_the_main_session_dies_ranks_on_other_nodes_learn_of_it)
{
    struct cluster *cluster = open_two_nodes();

    run_for(cluster, 1);
    assert_int_equal(next_arrival(&cluster->links[2]), NOTHING_YET);
    link_close(&cluster->session);
    run_for(cluster, RELAY_PERIOD_S);
    assert_int_equal(next_arrival(&cluster->links[2]), LINK_ENDED);
    close_cluster(cluster);
}

static void raise_version(struct packet_header *header)
{
    header->version++;
}

static void overstate_length(struct packet_header *header)
{
    header->length = UINT16_MAX;
}

TEST(a_packet_that_makes_no_sense_ends_all_relays_together)
{
    static const struct {
        void (*garble)(struct packet_header *header);
        const char *trouble;
    } cases[] = {{raise_version, "rank 3 has another version"}, {overstate_length, "corrupts"}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct cluster *cluster = open_two_nodes();

        cluster->garble = cases[i].garble;
        run_for(cluster, 1);
        assert_true(cluster->ended);
        assert_contains(cluster->trouble.text, cases[i].trouble);
        close_cluster(cluster);
    }
}

/* Counts its calls, and waits as for a rank that never comes. */
static int never_return(void *calls, const void *packet, void *packets, size_t size)
{
    (void)packet, (void)packets, (void)size;
    ++*(atomic_int *)calls;
    return pause();
}

static ws_job *open_stuck_job(size_t config_size, atomic_int *calls)
{
    static int session_ids;
    char name[] = {(char)('a' + session_ids++), '\0'};
    struct path path = scratch_path(name);
    struct error error;
    int listener = socket_listen(path.text, &error);

    assert_ok(listener >= 0, &error);
    setenv(ENV_SESSION, path.text, 1);
    unsetenv(ENV_SOCKET);
    ws_job *job = ws_job_open(&(ws_job_config){
        .size = config_size, .ranks = 2, .all_gather = never_return, .all_gather_context = calls});
    close(listener);
    assert_non_null(job);
    return job;
}

TEST(a_gather_that_never_returns_holds_up_no_call)
{
    static atomic_int calls;
    ws_job *job = open_stuck_job(sizeof(ws_job_config), &calls);

    ws_step(job, NULL);
    ws_job_close(job);
    assert_int_equal(calls, 1);
}

TEST(a_config_is_not_read_past_its_size)
{
    static atomic_int calls;

    ws_job_close(open_stuck_job(offsetof(ws_job_config, all_gather), &calls));
    assert_int_equal(calls, 0);
}

TEST(arrivals_hurry_one_round_and_reach_every_node_in_the_next)
{
    struct cluster *cluster = open_two_nodes();
    struct arrivals *first = &cluster->arrivals[0], *second = &cluster->arrivals[1];

    run_for(cluster, 1);
    assert_false(relay_hurries(&cluster->relays[0], cluster->now_s));
    arrivals_post(first, 40, 1, 0.5);
    arrivals_post(second, 40, 1, 0.75);
    arrivals_post(first, 41, 3, 0.25);
    for (int i = 0; i < RANKS; i++) {
        assert_true(relay_hurries(&cluster->relays[i], cluster->now_s));
        assert_false(relay_hurries(&cluster->relays[i], cluster->now_s));
    }

    int rounds = cluster->rounds;
    run_for(cluster, RELAY_PERIOD_S / 2);
    assert_int_equal(cluster->rounds, rounds + 2);
    for (int node = 0; node < NODES; node++) {
        assert_near(arrivals_read(&cluster->arrivals[node], 40, 1), 0.75, 0);
        assert_near(arrivals_read(&cluster->arrivals[node], 41, 3), 0.25, 0);
        assert_near(arrivals_read(&cluster->arrivals[node], 40 + ARRIVAL_STEPS, 1), 0, 0);
    }
    for (int i = 0; i < RANKS; i++)
        assert_false(relay_hurries(&cluster->relays[i], cluster->now_s + 1));
    close_cluster(cluster);
}

TEST(a_table_is_shared_by_all_who_map_it_and_keeps_the_longest_time_of_the_latest_step)
{
    struct path socket = scratch_path("session.sock");
    struct arrivals *one = arrivals_map(socket.text), *other = arrivals_map(socket.text);

    require(one && other);
    arrivals_post(one, 9, 0, 2);
    arrivals_post(other, 9, 0, 1);
    arrivals_post(other, 9 - ARRIVAL_STEPS, 0, 3);
    assert_near(arrivals_read(other, 9, 0), 2, 0);
    arrivals_unmap(one);

    one = arrivals_map(socket.text); /* as a job that has been restarted does */
    assert_near(arrivals_read(other, 9, 0), 0, 0);
    arrivals_unmap(one);
    arrivals_unmap(other);
    assert_null(arrivals_map("/no/such/folder/session.sock"));
}

RUN_TESTS(T(ranks_under_one_session_gather_only_twice),
          T(long_reports_from_before_the_handshake_arrive_in_order_and_only_from_other_sessions),
          T(each_rank_gets_its_own_orders_and_a_plan_travels_once),
          T(when_a_rank_leaves_the_others_last_reports_still_arrive),
          T(when_the_main_session_dies_ranks_on_other_nodes_learn_of_it),
          T(a_packet_that_makes_no_sense_ends_all_relays_together),
          T(arrivals_hurry_one_round_and_reach_every_node_in_the_next),
          T(a_table_is_shared_by_all_who_map_it_and_keeps_the_longest_time_of_the_latest_step),
          T(a_gather_that_never_returns_holds_up_no_call), T(a_config_is_not_read_past_its_size))
