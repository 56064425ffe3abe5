/*
 * bench-nodes URL NODES SECONDS   stands in for so many nodes of 8 GPUs, named n0, n1 and so on.
 *
 * Each reports once a second, and again when a grant has changed its limits. A job has two nodes,
 * and its demand changes every half a minute. It prints how the reports of the last half of the
 * time were answered, as JSON.
 */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "site/grant.h"
#include "site/live/broker.h"
#include "site/live/site_messages.h"

enum { GPUS = 8, LEAST_W = 100, SAFE_W = 200, TOP_W = 400, NODES_PER_JOB = 2, PHASE_S = 30 };

struct node {
    struct held_grants held_grants;
    double waiting_since_s; /* for a grant; 0 if it is not */
};

struct crowd {
    struct broker broker;
    struct node *nodes;
    int count;
    double judged_from_s;
    long reports, late, expired;
};

static double find_demand_w(int job, double now_s)
{
    struct random random = random_stream(job, (uint64_t)((now_s + job % PHASE_S) / PHASE_S));

    return 120 + 330 * random_uniform(&random);
}

static void report(struct crowd *crowd, int number, double now_s)
{
    static struct node_report report = {
        .safe_w = GPUS * SAFE_W, .simulated = true, .gpu_count = GPUS, .job_count = 1};
    const struct held_grants *held_grants = &crowd->nodes[number].held_grants;
    double demand_w = find_demand_w(number / NODES_PER_JOB, now_s);
    char name[16];

    report.incarnation = held_grants->incarnation;
    report.sent_s = now_s;
    report.taken = held_grants->taken;
    text_format(report.jobs->name, JOB_NAME_SIZE, "slurm:%d", number / NODES_PER_JOB);
    for (int gpu = 0; gpu < GPUS; gpu++) {
        int limit_w = held_limit_w(&held_grants->items[gpu], now_s);
        double power_w = lesser(demand_w, limit_w);

        report.gpus[gpu] = (struct node_gpu){
            0, LEAST_W, TOP_W, limit_w, power_w, demand_w > limit_w, false, power_w};
    }
    text_format(name, sizeof name, "n%d", number);
    broker_publish(&crowd->broker, TOPIC_REPORT, name, message_report(&report));
}

static void report_in_turn(struct crowd *crowd, int number, double now_s)
{
    struct node *node = &crowd->nodes[number];

    if (now_s >= crowd->judged_from_s) {
        crowd->reports++;
        crowd->late += node->waiting_since_s > 0;
        crowd->expired += now_s >= node->held_grants.items->expires_s;
    }
    node->waiting_since_s = now_s;
    report(crowd, number, now_s);
}

static void hear(struct crowd *crowd, const struct delivery *delivery, double now_s)
{
    int number = (int)strtol(delivery->node + 1, NULL, 10);
    struct node *node = &crowd->nodes[number];
    struct grant_id taken = node->held_grants.taken;
    int granted_w = node->held_grants.items->granted_w;
    struct grant grant;

    if (read_grant(delivery->message, &grant) &&
        held_grants_accept(&node->held_grants, &grant, now_s)) {
        if (grant.sent_s >= node->waiting_since_s)
            node->waiting_since_s = 0;
        if (grant.limit_w[0] != granted_w || grant.id.revision != taken.revision)
            report(crowd, number, now_s);
    }
    json_decref(delivery->message);
}

static void run(struct crowd *crowd, struct inbox *grants, double seconds)
{
    double began_s = clock_now_s();
    struct delivery delivery = {0};

    crowd->judged_from_s = began_s + seconds / 2;
    for (long turn = 0; turn < lround(seconds * crowd->count); turn++) {
        double due_s = began_s + (double)turn / crowd->count;

        while (
            broker_receive(&crowd->broker, grants, clock_now_s() < due_s ? 0.002 : 0, &delivery) ||
            clock_now_s() < due_s)
            if (delivery.message) {
                hear(crowd, &delivery, clock_now_s());
                delivery.message = NULL;
            }
        report_in_turn(crowd, (int)(turn % crowd->count), clock_now_s());
    }
    printf("{\"reports\": %ld, \"late\": %ld, \"expired\": %ld, \"behind_s\": %f}\n",
           crowd->reports, crowd->late, crowd->expired, clock_now_s() - began_s - seconds);
}

int main(int argc, char **argv)
{
    SCRATCH(arena);
    struct crowd crowd = {.count = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0};
    struct error error = {.text = "usage: bench-nodes URL NODES SECONDS"};
    struct inbox *grants = NULL;

    crowd.nodes = crowd.count > 0 ? NEW(&arena, struct node, crowd.count) : NULL;
    if (crowd.nodes &&
        broker_open(&crowd.broker,
                    &(struct broker_options){.servers = argv[1], .site = DEFAULT_SITE}, &error))
        grants = broker_listen(&crowd.broker, TOPIC_GRANT, ">");
    if (!grants)
        return fprintf(stderr, "%s\n", error.text), EXIT_FAILURE;

    for (struct node *node = crowd.nodes; node < crowd.nodes + crowd.count; node++) {
        node->held_grants = (struct held_grants){.incarnation = 1, .count = GPUS};
        for (int gpu = 0; gpu < GPUS; gpu++)
            node->held_grants.items[gpu] = (struct held_grant){SAFE_W, SAFE_W, 0, false};
    }
    run(&crowd, grants, strtod(argv[3], NULL));
    broker_close(&crowd.broker);
    return EXIT_SUCCESS;
}
