#include "support/virtual_host.h"

#include <math.h>

#include "base/random.h"
#include "support/toy_job.h"

enum { REDUCE_TAG = -1, SHARE_TAG = -2, SEQUENCES = 4, USUAL_LENGTH = 1024, LENGTH_SEED = 1 << 30 };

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
        work.load[gpu] = work.length[gpu] = 1;
    if (scenario->shape_work)
        scenario->shape_work((int)host->steps, &work);
    return work;
}

static bool is_loop(const struct host *host)
{
    return host->stages == 1;
}

static bool is_marked(const struct host *host, enum mark_kind kind)
{
    return host->rank && !host->work.evaluating &&
           (kind == MARK_STEP || !host->scenario->hides_passes);
}

static void mark(const struct host *host, enum mark_kind kind, struct op op)
{
    if (is_marked(host, kind))
        rank_mark(host->rank, kind, op, NULL);
}

static void launch(enum ws_sim_work kind, double seconds)
{
    assert_int_equal(ws_sim_launch(NULL, kind, seconds), 0);
}

/* The replicas of a stage wait for each other. */
static void reduce(const struct host *host, double seconds)
{
    int first = host->gpu % host->stages, gpus = host->scenario->setup.gpus;

    if (host->scenario->exposed_s > 0) {
        assert_int_equal(ws_sim_collective(NULL, gpus, host->stages, seconds), 0);
        return;
    }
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

double scenario_length(const struct scenario *scenario, int gpu, long step, int microbatch)
{
    uint64_t position = (uint64_t)gpu << 48 | (uint64_t)step << 24 | (uint64_t)microbatch;
    struct random random = random_stream(scenario->setup.seed + LENGTH_SEED, position);

    return exp(scenario->length_spread * random_normal(&random));
}

/* Some work is fixed, most is linear in the tokens, and attention's grows with their square. */
double work_of_length(double length)
{
    return 1 + 0.88 * (length - 1) + 0.08 * (square(length) - 1);
}

static double length_of(const struct host *host, int microbatch)
{
    return host->work.length[host->gpu] *
           scenario_length(host->scenario, host->gpu, host->steps - 1, microbatch);
}

static void announce(const struct host *host, int microbatch)
{
    double tokens = SEQUENCES * round(USUAL_LENGTH * length_of(host, microbatch));

    if (host->rank && !host->work.evaluating && !host->work.withholds_sizes)
        rank_announce(host->rank, microbatch, (struct batch_size){tokens, SEQUENCES});
}

static void launch_work(const struct host *host, struct op op)
{
    const struct work *work = &host->work;
    int layers = host->scenario->layers;
    double seconds = pass_factor(host) * work->load[host->gpu] *
                     (op.pass == FORWARD ? work->forward_s : work->backward_s)[op.stage] *
                     work_of_length(length_of(host, op.microbatch));

    for (int layer = 0; layer < max_int(layers, 1); layer++) {
        if (layers)
            reduce(host, 0);
        launch(op.pass == FORWARD ? WS_SIM_FORWARD : WS_SIM_BACKWARD, seconds / max_int(layers, 1));
    }
}

static void launch_pass(struct host *host, struct op op)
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
    if (forward && host->scenario->waits_first)
        reduce(host, 0);
    /* A loop's hooks open its first pass as the optimizer ends, so that is where a pause lands. */
    if (is_loop(host) && forward && op.microbatch == 0 && work->pause_s > 0)
        launch(WS_SIM_FORWARD, work->pause_s);
    if (forward && host->scenario->sizes == SIZES_BY_MICROBATCH && op.microbatch == 0 &&
        work->pause_s > 0)
        host->fetches_at = host->world->gpus[host->gpu].enqueued;
    else if (forward && host->scenario->sizes == SIZES_BY_MICROBATCH)
        announce(host, op.microbatch);
    if (host->scenario->launch_kernels)
        host->scenario->launch_kernels((int)host->steps - 1, op);
    else
        launch_work(host, op);
    if (forward && host->scenario->waits_in_forward)
        reduce(host, 0);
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
    host->resumes_s = 0;
    if (host->work.light_s > 0)
        assert_int_equal(
            ws_sim_launch_light(NULL, WS_SIM_FORWARD, host->work.light_s, host->work.light_load),
            0);
    host->steps++;
    host->step_start = host->world->gpus[host->gpu].enqueued;
    if (host->graph.microbatches != host->work.microbatches)
        draw_graph(host);
    host->next_op = host->graph.first[stage];
    host->end_op = host->graph.first[stage + 1];
    mark(host, MARK_STEP, (struct op){0});
    for (int i = 0; host->scenario->sizes == SIZES_BY_STEP && i < host->work.microbatches; i++)
        announce(host, i);
}

static bool is_paused(const struct host *host, enum mark_kind kind, struct op op)
{
    return host->rank && (kind == MARK_STEP || is_marked(host, kind)) &&
           rank_wait_s(host->rank, kind, op, NULL, host->world->now_s) > 0;
}

static bool is_idling(struct host *host)
{
    const struct sim_gpu *gpu = &host->world->gpus[host->gpu];

    if (!host->scenario->ends)
        return false;
    if (host->steps == host->scenario->steps)
        return true;
    if (host->resumes_s == 0) {
        struct work next = work_of_step(host);

        if (next.idle_s == 0 || (next.only_first_idles && host->gpu > 0))
            return false;
        if (gpu->retired < gpu->enqueued)
            return true;
        host->resumes_s = host->world->now_s + next.idle_s;
    }
    return host->world->now_s < host->resumes_s;
}

/* Returns false if it is paused. */
static bool launch_optimizer(struct host *host)
{
    const struct op optimizer = {0, OPTIMIZER, 0};
    double optimizer_s = host->work.forward_s[host->gpu % host->stages];

    machine_use_gpu(host->gpu);
    host->owes_optimizer = is_loop(host) && is_paused(host, MARK_BEGIN, optimizer);
    if (host->owes_optimizer)
        return false;
    if (!is_loop(host)) {
        launch(WS_SIM_OPTIMIZER, optimizer_s + host->work.pause_s);
        return true;
    }
    mark(host, MARK_BEGIN, optimizer);
    if (host->scenario->launch_kernels)
        host->scenario->launch_kernels((int)host->steps - 1, optimizer);
    launch(WS_SIM_OPTIMIZER, host->scenario->optimizer_s);
    mark(host, MARK_END, optimizer);
    return true;
}

/* Likewise. */
static bool launch_next_pass(struct host *host)
{
    machine_use_gpu(host->gpu);
    if (host->next_op == host->end_op) {
        if (is_idling(host) || is_paused(host, MARK_STEP, (struct op){0}))
            return false;
        begin_step(host);
    }
    if (is_paused(host, MARK_BEGIN, host->graph.ops[host->next_op]))
        return false;
    launch_pass(host, host->graph.ops[host->next_op++]);
    if (host->next_op < host->end_op)
        return true;
    reduce(host, host->scenario->exposed_s);
    return launch_optimizer(host);
}

void host_launch(struct host *host)
{
    const struct sim_gpu *gpu = &host->world->gpus[host->gpu];
    bool goes_on = !host->owes_optimizer || launch_optimizer(host);

    if (host->fetches_at && gpu->retired >= host->fetches_at) {
        announce(host, 0);
        host->fetches_at = 0;
    }
    while (goes_on &&
           gpu->enqueued - gpu->retired < (host->scenario->keeps_pace ? 1 : SIM_QUEUE_DEPTH / 2) &&
           (host->next_op < host->end_op || gpu->retired >= host->step_start))
        goes_on = launch_next_pass(host);
}

void host_close(struct host *host)
{
    arena_free(&host->arena);
}
