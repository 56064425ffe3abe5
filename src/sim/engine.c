/*
 * A discrete-event simulation. Between events a GPU's clock and power are constant; an event is
 * the end of a piece of work, a clock change acting, a message arriving or a sensor tick.
 *
 * All noise is drawn by position (the nth pass, the nth step) and never from a running sequence.
 * So the same seed gives the same job with and without Wattshed, and the two can be compared.
 */
#include "sim/engine.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "sim/models.h"

#define PASS_NOISE 0.005
#define STEP_NOISE 0.001
#define SPEED_DRIFT 0.002 /* the amplitudes of slow swings, as GPUs warm and cool */
#define POWER_DRIFT 0.01
#define DRIFT_PERIOD_S 600
#define TRANSFER_S 0.001
/* Log-normal, so that the 95th percentile is twice the median, as measured on a V100. */
#define SWITCH_SPREAD 0.43
#define SLOW_LOCK_STEPS 6
/* Of a pass's power above idle. An H100 that spun in NCCL drew 152 W beside idle ones at 133 W. */
#define SPIN_ACTIVITY 0.025
#define SIDE_ROUNDING                                                           \
    1e-4 /* of a kernel, which may be far shorter than the time since the start \
          */
#define COUNTER_JUMP_J 1e6
#define COUNTER_EXCESS 0.2

enum noise { PASS, STEP, SWITCH, SPEED, POWER };

static struct random draw(const struct sim_world *world, enum noise noise, long gpu, long position)
{
    return random_stream(world->seed,
                         (uint64_t)noise << 56 | (uint64_t)gpu << 40 | (uint64_t)position);
}

static double normal(const struct sim_world *world, enum noise noise, long gpu, long position)
{
    struct random random = draw(world, noise, gpu, position);

    return random_normal(&random);
}

static double drift(const struct sim_world *world, enum noise noise, const struct sim_gpu *gpu)
{
    struct random random = draw(world, noise, gpu - world->gpus, 0);
    double period_s = DRIFT_PERIOD_S * (0.7 + 0.6 * random_uniform(&random));

    return sin(2 * M_PI * (gpu->at_s / period_s + random_uniform(&random)));
}

static int fault_at(const struct sim_world *world, const char *name, const struct sim_gpu *gpu,
                    double at_s)
{
    bool is_function = strchr(name, '-') == NULL && strcmp(name, SIM_MIG) != 0;

    for (const struct sim_fault *f = world->faults; f < world->faults + world->fault_count; f++)
        if (at_s >= f->after_s && (f->gpu < 0 || gpu == &world->gpus[f->gpu]) &&
            (is_function ? fnmatch(f->pattern, name, 0) : strcmp(f->pattern, name)) == 0)
            return f->code;
    return 0;
}

int sim_fault(const struct sim_world *world, const char *name, const struct sim_gpu *gpu)
{
    return world->fault_count ? fault_at(world, name, gpu, world->now_s) : 0;
}

static struct sim_item *head_of(struct sim_gpu *gpu)
{
    return gpu->retired < gpu->enqueued ? &gpu->queue[gpu->retired % SIM_QUEUE_SLOTS] : NULL;
}

bool sim_is_persistent(const struct sim_world *world, const struct sim_gpu *gpu)
{
    return gpu->persistence == SIM_AS_BOOTED ? !sim_fault(world, SIM_NO_PERSISTENCE, gpu)
                                             : gpu->persistence == SIM_PERSISTENT;
}

/*
 * nvml.h does not promise that a client of NVML alone keeps the driver loaded, so here none does.
 */
static void unload_if_unused(const struct sim_world *world, struct sim_gpu *gpu)
{
    pid_t pids[SIM_PROCESSES_MAX];

    if (sim_is_persistent(world, gpu))
        return;
    bool in_use = gpu->working || sim_processes_list(&gpu->processes, false, pids) > 0;
    if (gpu->used && !in_use) {
        gpu->limit_w = world->most_limit_w;
        gpu->locked = gpu->memory_locked = false;
        gpu->clock = gpu->memory_clock = gpu->changes_waiting = 0;
        gpu->counter_zero_j = gpu->energy_j;
    }
    gpu->used = in_use;
}

static void tick_sensors(const struct sim_world *world, struct sim_gpu *gpu)
{
    gpu->tick_s += world->tick_period_s;
    unload_if_unused(world, gpu);
    if (fault_at(world, SIM_STUCK_SENSOR, gpu, gpu->at_s))
        return;
    if (gpu->counter_zero_j < 0 && fault_at(world, SIM_COUNTER_RESET, gpu, gpu->at_s))
        gpu->counter_zero_j = gpu->energy_j;
    if (gpu->miscounted_j == 0 && fault_at(world, SIM_COUNTER_JUMP, gpu, gpu->at_s))
        gpu->miscounted_j = COUNTER_JUMP_J;
    if (fault_at(world, SIM_COUNTER_FAST, gpu, gpu->at_s))
        gpu->miscounted_j += COUNTER_EXCESS * (gpu->energy_j - gpu->ticked_j[0]);
    memmove(gpu->ticked_j + 1, gpu->ticked_j, SIM_POWER_TICKS * sizeof *gpu->ticked_j);
    gpu->ticked_j[0] = gpu->energy_j;
    gpu->instant_w = gpu->power_w;
    gpu->utilisation = (gpu->busy_s - gpu->ticked_busy_s) / world->tick_period_s;
    gpu->ticked_busy_s = gpu->busy_s;
}

static void start_work(const struct sim_world *world, struct sim_gpu *gpu,
                       const struct sim_item *item)
{
    gpu->working = true;
    gpu->left_s = item->seconds;
    gpu->time_factor = 1 + PASS_NOISE * normal(world, PASS, gpu - world->gpus, gpu->passes++) +
                       STEP_NOISE * normal(world, STEP, 0, gpu->steps) +
                       SPEED_DRIFT * drift(world, SPEED, gpu);
    gpu->power_factor = 1 + POWER_DRIFT * drift(world, POWER, gpu);
    gpu->steps += item->work == WS_SIM_OPTIMIZER;
}

static void deliver(struct sim_world *world, const struct sim_gpu *from,
                    const struct sim_item *item)
{
    struct sim_gpu *to = &world->gpus[item->peer];
    double arrives_s = from->at_s + TRANSFER_S;

    if (to->inbox_count < SIM_INBOX_SIZE)
        to->inbox[to->inbox_count++] = (struct sim_message){item->tag, arrives_s};
    to->next_s = lesser(to->next_s, arrives_s);
}

/* Takes a message if it has arrived. Returns when it arrives, which is never if it is not sent. */
static double collect(struct sim_gpu *gpu, int tag)
{
    for (int i = 0; i < gpu->inbox_count; i++) {
        struct sim_message message = gpu->inbox[i];
        if (message.tag != tag)
            continue;
        if (message.arrives_s <= gpu->at_s)
            memmove(&gpu->inbox[i], &gpu->inbox[i + 1],
                    (size_t)(--gpu->inbox_count - i) * sizeof message);
        return message.arrives_s;
    }
    return INFINITY;
}

/* Whether all of a barrier's GPUs have come to it. Each that comes wakes the others. */
static bool pass_barrier(struct sim_world *world, struct sim_gpu *gpu, const struct sim_item *item)
{
    bool comes = !gpu->spinning;

    gpu->barriers += comes;
    gpu->spinning = false;
    for (long i = (gpu - world->gpus) % item->stride; i < item->gpus; i += item->stride) {
        struct sim_gpu *peer = &world->gpus[i];

        gpu->spinning |= peer->barriers < gpu->barriers;
        if (comes && peer != gpu)
            peer->next_s = lesser(peer->next_s, gpu->at_s);
    }
    return !gpu->spinning;
}

/* Retires the items that take no time. Returns when a message that blocks the stream arrives. */
static double run_queue(struct sim_world *world, struct sim_gpu *gpu)
{
    for (struct sim_item *item; !gpu->working && (item = head_of(gpu));
         gpu->retired += !gpu->working) {
        double arrives_s = item->kind == SIM_RECEIVE ? collect(gpu, item->tag) : 0;
        if (arrives_s > gpu->at_s)
            return arrives_s;
        if (item->kind == SIM_BARRIER && !pass_barrier(world, gpu, item))
            break;
        item->began_s = gpu->at_s;
        if (item->kind == SIM_WORK || item->kind == SIM_KERNEL)
            start_work(world, gpu, item);
        else if (item->kind == SIM_SEND)
            deliver(world, gpu, item);
    }
    return INFINITY;
}

static void run_kernel(const struct sim_world *world, struct sim_gpu *gpu,
                       const struct sim_item *item)
{
    struct kernel_run run =
        gpu_model_run(&gpu_models[world->model], item->flops, item->bytes,
                      world->core_mhz[gpu->running_clock], world->memory_mhz[gpu->memory_clock]);

    gpu->slowdown = gpu->time_factor * run.time_s / item->seconds;
    gpu->power_w = gpu->power_factor * run.power_w;
}

/* Work that is given in seconds takes no longer at a lower memory clock. */
static void run_work(struct sim_gpu *gpu, const struct sim_item *item, double memory_w)
{
    const struct sim_response *response = &gpu->responses[item->work];
    double full_w = response->power_w[gpu->running_clock];

    gpu->slowdown = gpu->time_factor * response->slowdown[gpu->running_clock];
    gpu->power_w =
        memory_w +
        gpu->power_factor * (full_w - item->unfilled * (full_w - gpu->idle_w[gpu->running_clock]));
}

static struct sim_earlier_limit find_acting_limit(const struct sim_gpu *gpu)
{
    struct sim_earlier_limit acting = {gpu->limit_w, INFINITY};

    for (int i = 0; i < SIM_LIMITS_MAX && gpu->at_s < gpu->earlier_limits[i].until_s; i++)
        acting = gpu->earlier_limits[i];
    return acting;
}

/* Retires the second stream's events, and returns the kernel that is then at its head, or NULL. */
static const struct sim_item *run_side_queue(struct sim_gpu *gpu)
{
    struct sim_side_stream *side = &gpu->side;

    for (; side->retired < side->enqueued; side->retired++, side->left = 1) {
        struct sim_item *item = &side->queue[side->retired % SIM_SIDE_SLOTS];

        if (item->kind == SIM_KERNEL && side->left > SIDE_ROUNDING)
            return item;
        item->began_s = gpu->at_s;
    }
    side->speed = side->power_w = 0;
    return NULL;
}

/*
 * A kernel in the second stream first takes the multiprocessors that the first leaves idle. A job's
 * stream has the lowest priority too, so the two then take turns on any others that it needs.
 */
static void run_beside(const struct sim_world *world, struct sim_gpu *gpu,
                       const struct sim_item *item, double idle_w)
{
    double filled = 1 - item->unfilled, job_filled = gpu->working ? 1 - head_of(gpu)->unfilled : 0;
    double lost = greater(filled + job_filled - 1, 0) / 2; /* of the GPU, by each of the two */
    struct kernel_run run =
        gpu_model_run(&gpu_models[world->model], item->flops / filled, item->bytes / filled,
                      world->core_mhz[gpu->running_clock], world->memory_mhz[gpu->memory_clock]);

    gpu->side.speed = (1 - lost / filled) / run.time_s;
    gpu->side.power_w = (filled - lost) * greater(run.power_w - idle_w, 0);
    if (lost > 0 && gpu->working) {
        gpu->slowdown /= 1 - lost / job_filled;
        gpu->power_w -= lost / job_filled * (gpu->power_w - idle_w);
    }
    gpu->power_w += gpu->side.power_w;
}

static double spinning_w(const struct sim_gpu *gpu, int clock)
{
    double pass_w = gpu->responses[WS_SIM_BACKWARD].power_w[clock];

    return gpu->spinning ? SPIN_ACTIVITY * (pass_w - gpu->idle_w[clock]) : 0;
}

/* Finds the highest clock that the limit allows, and the speed and power there. */
static void choose_power(const struct sim_world *world, struct sim_gpu *gpu)
{
    const struct sim_item *item = head_of(gpu), *beside = run_side_queue(gpu);
    double limit_w = find_acting_limit(gpu).limit_w;
    double memory_w =
        gpu_model_memory_idle_w(&gpu_models[world->model], world->memory_mhz[gpu->memory_clock]);

    for (gpu->running_clock = gpu->clock;; gpu->running_clock++) {
        double idle_w = gpu->idle_w[gpu->running_clock] + memory_w;

        if (!gpu->working)
            gpu->power_w = idle_w + spinning_w(gpu, gpu->running_clock);
        else if (item->kind == SIM_KERNEL)
            run_kernel(world, gpu, item);
        else
            run_work(gpu, item, memory_w);
        if (beside)
            run_beside(world, gpu, beside, idle_w);
        if (!sim_is_busy(gpu) || gpu->power_w <= limit_w ||
            gpu->running_clock + 1 == world->clock_count)
            break;
    }
}

/* Runs a GPU up to `to_s`, before which nothing happens to it, and handles what is due then. */
static void run_until(struct sim_world *world, struct sim_gpu *gpu, double to_s)
{
    double elapsed_s = greater(to_s - gpu->at_s, 0);

    gpu->at_s += elapsed_s;
    gpu->energy_j += elapsed_s * gpu->power_w;
    gpu->busy_s += sim_is_busy(gpu) ? elapsed_s : 0;
    gpu->side.energy_j += elapsed_s * gpu->side.power_w;
    gpu->side.left -= elapsed_s * gpu->side.speed;
    if (gpu->working) {
        gpu->left_s -= elapsed_s / gpu->slowdown;
        gpu->working = gpu->left_s > 1e-9;
        if (!gpu->working)
            gpu->queue[gpu->retired++ % SIM_QUEUE_SLOTS].ended_s = gpu->at_s;
    }
    if (gpu->tick_s <= to_s)
        tick_sensors(world, gpu);
    while (gpu->changes_waiting && gpu->changes[0].acts_s <= to_s) {
        *(gpu->changes[0].of_memory ? &gpu->memory_clock : &gpu->clock) = gpu->changes[0].clock;
        memmove(gpu->changes, gpu->changes + 1,
                (size_t)--gpu->changes_waiting * sizeof *gpu->changes);
    }

    gpu->next_s = lesser(run_queue(world, gpu), gpu->tick_s);
    choose_power(world, gpu);
    if (gpu->working)
        gpu->next_s = lesser(gpu->next_s, gpu->at_s + gpu->left_s * gpu->slowdown);
    if (gpu->changes_waiting)
        gpu->next_s = lesser(gpu->next_s, gpu->changes[0].acts_s);
    if (gpu->side.speed > 0)
        gpu->next_s = lesser(gpu->next_s, gpu->at_s + gpu->side.left / gpu->side.speed);
    gpu->next_s = lesser(gpu->next_s, find_acting_limit(gpu).until_s);
}

void sim_advance(struct sim_world *world)
{
    while (world->gpu_count && world->next_s <= world->now_s) {
        struct sim_gpu *first = world->gpus;
        for (int i = 1; i < world->gpu_count; i++)
            if (world->gpus[i].next_s < first->next_s)
                first = &world->gpus[i];
        world->next_s = first->next_s;
        if (world->next_s <= world->now_s)
            run_until(world, first, world->next_s);
    }
}

void sim_refresh(struct sim_world *world, struct sim_gpu *gpu)
{
    run_until(world, gpu, world->now_s);
    world->next_s = world->now_s;
    sim_advance(world);
}

bool sim_enqueue(struct sim_world *world, struct sim_gpu *gpu, struct sim_item item)
{
    if (gpu->enqueued - gpu->retired >= SIM_QUEUE_DEPTH)
        return false;
    gpu->queue[gpu->enqueued++ % SIM_QUEUE_SLOTS] = item;
    sim_refresh(world, gpu);
    return true;
}

bool sim_enqueue_beside(struct sim_world *world, struct sim_gpu *gpu, struct sim_item item)
{
    struct sim_side_stream *side = &gpu->side;

    if (side->enqueued - side->retired >= SIM_SIDE_SLOTS / 2)
        return false;
    sim_refresh(world, gpu);
    if (side->retired == side->enqueued)
        side->left = 1;
    side->queue[side->enqueued++ % SIM_SIDE_SLOTS] = item;
    sim_refresh(world, gpu);
    return true;
}

static double request(struct sim_world *world, struct sim_gpu *gpu, struct sim_change change)
{
    double spread = SWITCH_SPREAD * normal(world, SWITCH, gpu - world->gpus, gpu->setter_calls++);

    change.acts_s = world->now_s + world->switch_s * exp(spread) + world->settling_s;
    if (gpu->changes_waiting)
        change.acts_s = greater(change.acts_s, gpu->changes[gpu->changes_waiting - 1].acts_s);
    gpu->changes_waiting -= gpu->changes_waiting == SIM_CHANGES_MAX;
    gpu->changes[gpu->changes_waiting++] = change;
    sim_refresh(world, gpu);
    return change.acts_s - world->settling_s;
}

double sim_change_clock(struct sim_world *world, struct sim_gpu *gpu, int clock, bool locked)
{
    if (locked && sim_fault(world, SIM_SLOW_LOCK, gpu))
        clock = min_int(clock + SLOW_LOCK_STEPS, world->clock_count - 1);
    if (sim_fault(world, SIM_IGNORED_LOCK, gpu))
        clock = 0;
    gpu->locked = locked;
    return request(world, gpu, (struct sim_change){.clock = clock});
}

void sim_change_limit(struct sim_world *world, struct sim_gpu *gpu, double limit_w)
{
    sim_refresh(world, gpu);
    memmove(gpu->earlier_limits + 1, gpu->earlier_limits,
            (SIM_LIMITS_MAX - 1) * sizeof *gpu->earlier_limits);
    gpu->earlier_limits[0] =
        (struct sim_earlier_limit){gpu->limit_w, world->now_s + world->limit_delay_s};
    gpu->limit_w = limit_w;
    gpu->setter_calls++;
    sim_refresh(world, gpu);
}

double sim_change_memory(struct sim_world *world, struct sim_gpu *gpu, int clock, bool locked)
{
    gpu->memory_locked = locked;
    return request(world, gpu, (struct sim_change){.of_memory = true, .clock = clock});
}
