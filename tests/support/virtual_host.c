#include "support/virtual_host.h"

#include <math.h>

#include "base/random.h"
#include "support/toy_job.h"

enum { REDUCE_TAG = -1, SHARE_TAG = -2 };

static struct work work_of_step(const struct host *host)
{
    const struct scenario *scenario = host->scenario;
    struct work work = {.microbatches = scenario->microbatches};

    for (int stage = 0; stage < host->stages; stage++) {
        const struct sim_response *profiled = host->world->gpus[stage].responses;
        double forward_s = scenario->forward_s * (stage + 1 == host->stages ? 1.1 : 1);

        work.forward_s[stage] = forward_s > 0 ? forward_s : profiled[WS_SIM_FORWARD].profiled_s;
        work.backward_s[stage] =
            forward_s > 0 ? 2 * forward_s : profiled[WS_SIM_BACKWARD].profiled_s;
    }
    for (int gpu = 0; gpu < host->world->gpu_count; gpu++)
        work.load[gpu] = 1;
    if (scenario->shape_work)
        scenario->shape_work((int)host->steps, &work);
    return work;
}

static bool is_loop(const struct host *host)
{
    return host->stages == 1;
}

static void mark(const struct host *host, enum mark_kind kind, struct op op)
{
    if (host->rank && !host->work.evaluating &&
        (kind == MARK_STEP || !host->scenario->hides_passes))
        rank_mark(host->rank, kind, op, NULL);
}

static void launch(enum ws_sim_work kind, double seconds)
{
    assert_int_equal(ws_sim_launch(NULL, kind, seconds), 0);
}

/* The replicas of a stage wait for each other. */
static void reduce(const struct host *host)
{
    int first = host->gpu % host->stages, gpus = host->world->gpu_count;

    if (host->gpu != first) {
        assert_int_equal(ws_sim_send(NULL, first, REDUCE_TAG), 0);
        assert_int_equal(ws_sim_receive(NULL, SHARE_TAG), 0);
        return;
    }
    for (int peer = first + host->stages; peer < gpus; peer += host->stages)
        assert_int_equal(ws_sim_receive(NULL, REDUCE_TAG), 0);
    for (int peer = first + host->stages; peer < gpus; peer += host->stages)
        assert_int_equal(ws_sim_send(NULL, peer, SHARE_TAG), 0);
}

/* It is drawn by position, so a job has the same noise with Wattshed and without. */
static double pass_factor(const struct host *host)
{
    uint64_t position =
        (uint64_t)host->gpu << 48 | (uint64_t)host->steps << 24 | (uint64_t)host->next_op;
    struct random random = random_stream(~host->world->seed, position);

    return exp(host->scenario->pass_noise * random_normal(&random));
}

static void launch_pass(const struct host *host, struct op op)
{
    const struct work *work = &host->work;
    bool forward = op.pass == FORWARD;
    int onward = forward ? 1 : -1, tag = 2 * op.microbatch + !forward;

    require(op.stage >= 0 && op.stage < JOB_GPUS_MAX);
    if (work->evaluating && !forward)
        return;
    if (op.stage - onward >= 0 && op.stage - onward < host->stages)
        assert_int_equal(ws_sim_receive(NULL, tag), 0);
    mark(host, MARK_BEGIN, op);
    /* A loop's hooks open its first pass as the optimizer ends, so that is where a pause lands. */
    if (is_loop(host) && forward && op.microbatch == 0 && work->pause_s > 0)
        launch(WS_SIM_FORWARD, work->pause_s);
    if (host->scenario->launch_kernels)
        host->scenario->launch_kernels((int)host->steps - 1, op);
    else
        launch(forward ? WS_SIM_FORWARD : WS_SIM_BACKWARD,
               pass_factor(host) * work->load[host->gpu] *
                   (forward ? work->forward_s : work->backward_s)[op.stage]);
    if (forward && host->scenario->waits_in_forward)
        reduce(host);
    mark(host, MARK_END, op);
    if (op.stage + onward >= 0 && op.stage + onward < host->stages)
        assert_int_equal(ws_sim_send(NULL, host->gpu + onward, tag), 0);
}

static void draw_graph(struct host *host)
{
    arena_free(&host->arena);
    host->graph = toy_graph(host->stages, host->work.microbatches, &host->arena);
}

static void begin_step(struct host *host)
{
    int stage = host->gpu % host->stages;

    host->work = work_of_step(host);
    host->steps++;
    host->step_start = host->world->gpus[host->gpu].enqueued;
    if (host->graph.microbatches != host->work.microbatches)
        draw_graph(host);
    host->next_op = host->graph.first[stage];
    host->end_op = host->graph.first[stage + 1];
    mark(host, MARK_STEP, (struct op){0});
}

static void end_step(const struct host *host)
{
    const struct op optimizer = {0, OPTIMIZER, 0};
    double optimizer_s = host->work.forward_s[host->gpu % host->stages];

    reduce(host);
    if (!is_loop(host)) {
        launch(WS_SIM_OPTIMIZER, optimizer_s + host->work.pause_s);
        return;
    }
    mark(host, MARK_BEGIN, optimizer);
    if (host->scenario->launch_kernels)
        host->scenario->launch_kernels((int)host->steps - 1, optimizer);
    launch(WS_SIM_OPTIMIZER, host->scenario->optimizer_s);
    mark(host, MARK_END, optimizer);
}

static bool is_paused(const struct host *host)
{
    return host->rank && host->next_op == host->end_op &&
           gate_holds(&host->rank->site_client.gate, host->world->now_s);
}

void host_launch(struct host *host)
{
    const struct sim_gpu *gpu = &host->world->gpus[host->gpu];

    while (gpu->enqueued - gpu->retired < SIM_QUEUE_DEPTH / 2 &&
           (host->next_op < host->end_op || gpu->retired >= host->step_start) && !is_paused(host)) {
        machine_use_gpu(host->gpu);
        if (host->next_op == host->end_op)
            begin_step(host);
        launch_pass(host, host->graph.ops[host->next_op++]);
        if (host->next_op == host->end_op)
            end_step(host);
    }
}

void host_close(struct host *host)
{
    arena_free(&host->arena);
}
