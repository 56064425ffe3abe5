#include "sim/setup.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/random.h"
#include "base/text.h"
#include "sim/engine.h"
#include "sim/models.h"
#include "sim/stand_in.h"

#define COUNTER_AT_START_J 1e6

/* Work is partly bound by the core clock and partly by memory. */
static const struct {
    double core_bound; /* the share of its time that grows as the clock falls */
    double activity;   /* its share of the model's working power */
} kinds[WS_SIM_WORK_KINDS] = {
    [WS_SIM_FORWARD] = {0.82, 0.98},
    [WS_SIM_BACKWARD] = {0.76, 1},
    [WS_SIM_OPTIMIZER] = {0.15, 0.6},
    [WS_SIM_COLLECTIVE] = {0.5, 0.3},
};

static double slowdown_of(enum ws_sim_work work, double clock_share)
{
    return 1 + kinds[work].core_bound * (1 / clock_share - 1);
}

static void apply_model(struct sim_world *world, const struct gpu_model *model)
{
    world->clock_count = (model->top_mhz - model->low_mhz) / CLOCK_STEP_MHZ + 1;
    for (int c = 0; c < world->clock_count; c++) {
        int mhz = world->core_mhz[c] = model->top_mhz - c * CLOCK_STEP_MHZ;
        double share = (double)mhz / model->top_mhz;
        struct gpu_draw draw = gpu_model_draw(model, mhz);

        for (struct sim_gpu *gpu = world->gpus; gpu < world->gpus + world->gpu_count; gpu++) {
            gpu->idle_w[c] = draw.idle_w;
            for (int work = 0; work < WS_SIM_WORK_KINDS; work++) {
                gpu->responses[work].slowdown[c] = slowdown_of(work, share);
                gpu->responses[work].power_w[c] =
                    draw.idle_w + kinds[work].activity * draw.switching_w;
            }
        }
    }
}

/* The measured row for a clock: the one at it, or else the nearest above. */
static struct point measured_at(const struct curve *curve, int core_mhz)
{
    int row = 0;

    while (row + 1 < curve->count && curve->points[row + 1].core_mhz >= core_mhz)
        row++;
    return curve->points[row];
}

static void apply_stage(struct sim_world *world, struct sim_gpu *gpu, const struct curve *curves,
                        double idle_w)
{
    for (int c = 0; c < world->clock_count; c++) {
        for (int work = WS_SIM_FORWARD; work <= WS_SIM_BACKWARD; work++) {
            const struct curve *curve = &curves[work == WS_SIM_FORWARD ? FORWARD : BACKWARD];
            struct point point = measured_at(curve, world->core_mhz[c]);
            struct sim_response *response = &gpu->responses[work];

            response->profiled_s = curve->points[0].time_s;
            response->slowdown[c] = point.time_s / response->profiled_s;
            response->power_w[c] = point.energy_j / point.time_s;
            /* The measurements already hold whatever throttling there was, so add none. */
            world->most_limit_w =
                greater(world->most_limit_w, 50 * ceil(response->power_w[c] / 49));
        }
        gpu->idle_w[c] = idle_w;
        for (int work = WS_SIM_OPTIMIZER; work < WS_SIM_WORK_KINDS; work++) {
            double share = (double)world->core_mhz[c] / world->core_mhz[0];
            double above_idle_w = gpu->responses[WS_SIM_BACKWARD].power_w[c] - idle_w;

            gpu->responses[work].slowdown[c] = slowdown_of(work, share);
            gpu->responses[work].power_w[c] = idle_w + kinds[work].activity * above_idle_w;
        }
    }
}

static bool apply_profile(struct sim_world *world, const struct profile *profile,
                          struct error *error)
{
    const struct curve *first = &profile->curves[0][FORWARD];

    for (int stage = 0; stage < profile->stages; stage++)
        if (!profile->curves[stage][FORWARD].count || !profile->curves[stage][BACKWARD].count)
            return refuse(error, "the profile needs forward and backward rows for stage %d", stage);
    if (first->count > SIM_CLOCKS_MAX)
        return refuse(error, "the profile has over %d clocks", SIM_CLOCKS_MAX);

    TEXT_COPY(world->name, "Simulated GPU (from a profile)");
    world->clock_count = first->count;
    for (int c = 0; c < first->count; c++)
        world->core_mhz[c] = first->points[c].core_mhz;
    for (int i = 0; i < world->gpu_count; i++)
        apply_stage(world, &world->gpus[i], profile->curves[i % profile->stages], profile->idle_w);
    return true;
}

static void power_on(struct sim_world *world, int index, double limit_w)
{
    struct sim_gpu *gpu = &world->gpus[index];
    struct random random = random_stream(world->seed, ~(uint64_t)index);

    text_format(gpu->uuid, sizeof gpu->uuid, "GPU-%08x-51a1-51a1-51a1-%012d",
                (unsigned)random_bits(&random), index);
    gpu->limit_w = limit_w;
    gpu->tick_s = world->tick_period_s * random_uniform(&random);
    gpu->counter_zero_j = -COUNTER_AT_START_J;
    gpu->power_w = gpu->instant_w = gpu->idle_w[0];
    for (int tick = 0; tick <= SIM_POWER_TICKS; tick++)
        gpu->ticked_j[tick] = gpu->power_w * (gpu->tick_s - (tick + 1) * world->tick_period_s);
}

static const struct gpu_model *find_model(const char *key)
{
    for (int i = 0; i < GPU_MODELS; i++)
        if (strcasecmp(gpu_models[i].key, key) == 0)
            return &gpu_models[i];
    return NULL;
}

static bool configure(struct sim_world *world, const struct sim_setup *setup, struct error *error)
{
    const struct gpu_model *model = find_model(setup->model);

    if (!model)
        return refuse(
            error, "there is no GPU model \"%s\" (write a100 or h100, or gddr for memory clocks)",
            setup->model);
    world->model = (int)(model - gpu_models);
    TEXT_COPY(world->name, model->name);
    for (int m = 0; m < MEMORY_STEPS && model->memory_mhz[m]; m++)
        world->memory_mhz[world->memory_count++] = model->memory_mhz[m];
    world->least_limit_w = model->least_limit_w;
    world->most_limit_w = model->limit_w;
    world->averages_power = model->averages_power;
    world->settling_s = isnan(setup->settling_s) ? model->settling_s : setup->settling_s;
    if (!setup->profile)
        apply_model(world, model);
    else if (!apply_profile(world, setup->profile, error))
        return false;

    double limit_w = isnan(setup->limit_w) ? world->most_limit_w : setup->limit_w;
    if (limit_w < world->least_limit_w || limit_w > world->most_limit_w)
        return refuse(error, "a power limit of %g W is outside this GPU's range (write %g to %g W)",
                      limit_w, world->least_limit_w, world->most_limit_w);
    for (int i = 0; i < world->gpu_count; i++)
        power_on(world, i, limit_w);
    return true;
}

static bool check_setup(const struct sim_setup *setup, struct error *error)
{
    if (setup->gpus > SIM_GPUS_MAX)
        return refuse(error, "%d GPUs are too many (write 0 to %d)", setup->gpus, SIM_GPUS_MAX);
    return setup->counter_period_s >= 0.001 ||
           refuse(error, "a counter period of %g s is too short (write 1ms or more)",
                  setup->counter_period_s);
}

struct sim_world *sim_build(const char *path, const struct sim_setup *setup, struct error *error)
{
    struct sim_world *world =
        check_setup(setup, error) ? sim_create(path, setup->gpus, error) : NULL;

    if (!world)
        return NULL;
    world->seed = setup->seed;
    world->virtual_time = setup->virtual_time;
    world->started_s = setup->virtual_time ? 0 : clock_now_s();
    world->switch_s = setup->switch_s;
    world->limit_delay_s = setup->limit_delay_s;
    world->tick_period_s = setup->counter_period_s;
    return configure(world, setup, error) ? world : NULL;
}

static const char *const flaws[] = {
    SIM_COUNTER_RESET, SIM_COUNTER_JUMP, SIM_COUNTER_FAST,   SIM_STUCK_SENSOR,
    SIM_SLOW_LOCK,     SIM_IGNORED_LOCK, SIM_NO_ACCESS,      SIM_MIG,
    SIM_SMOOTHING,     SIM_LOW_BOOST,    SIM_NO_PERSISTENCE, SIM_REVERSED_MINORS};

static bool is_known_fault(const char *pattern)
{
#define X(name, ...) #name,
    /* clang-format off */
    static const char *const functions[] = {
        NVML_FUNCTIONS(X) SIM_NVML_FUNCTIONS(X)
        CUDA_FUNCTIONS(X) CUDA_DEVICE_FUNCTIONS(X) CUDA_LOAD_FUNCTIONS(X)
        "cuptiSubscribe", "cuptiActivityEnable",
    };
    /* clang-format on */
#undef X

    for (int i = 0; i < COUNT_OF(flaws); i++)
        if (strcmp(pattern, flaws[i]) == 0)
            return true;
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (fnmatch(pattern, functions[i], 0) == 0)
            return true;
    return false;
}

static bool refuse_name(struct error *error)
{
    char list[MESSAGE_SIZE] = "";

    for (int i = 0; i < COUNT_OF(flaws); i++)
        TEXT_APPEND(list, "%s%s", i == 0 ? "" : i + 1 < COUNT_OF(flaws) ? ", " : " or ", flaws[i]);
    return refuse(error, "no such fault (write a driver function, which may hold *, or %s)", list);
}

static bool read_option(const char *option, int gpus, struct sim_fault *fault, struct error *error)
{
    const char *value = option + strcspn(option, "=") + 1;
    double number;

    if (strcmp(option, "hang") == 0) {
        fault->code = SIM_HANG;
        return true;
    }
    if (text_starts_with(option, "after="))
        return quantity_parse(value, SECONDS, &fault->after_s, error);
    if (!text_starts_with(option, "code=") && !text_starts_with(option, "gpu="))
        return refuse(error, "\"%s\" is not known (write code=N, hang, after=S or gpu=N)", option);
    if (!quantity_parse(value, WHOLE, &number, error))
        return false;
    *(*option == 'c' ? &fault->code : &fault->gpu) = (int)number;
    return fault->gpu < gpus || refuse(error, "there is no GPU %d", fault->gpu);
}

static bool read_fault(char *text, int gpus, struct sim_fault *fault, struct error *error)
{
    *fault = (struct sim_fault){.code = NVML_ERROR_UNKNOWN, .gpu = -1};
    TEXT_COPY(fault->pattern, strsep(&text, ","));
    if (!is_known_fault(fault->pattern))
        return refuse_name(error);
    while (text)
        if (!read_option(strsep(&text, ","), gpus, fault, error))
            return false;
    return true;
}

bool sim_add_fault(struct sim_world *world, const char *text, struct error *error)
{
    char copy[MESSAGE_SIZE];

    if (world->fault_count == SIM_FAULTS_MAX)
        return refuse(error, "there are over %d faults", SIM_FAULTS_MAX);
    TEXT_COPY(copy, text);
    if (!read_fault(copy, world->gpu_count, &world->faults[world->fault_count], error))
        return fail_at(error, "fault \"%s\"", text);
    world->fault_count++;
    return true;
}

json_t *sim_totals(struct sim_world *world)
{
    json_t *gpus = json_array();

    sim_lock(world);
    double time_s = world->now_s;
    for (struct sim_gpu *gpu = world->gpus; gpu < world->gpus + world->gpu_count; gpu++) {
        sim_refresh(world, gpu);
        json_array_append_new(gpus,
                              json_pack("{ss sf sf sb sf sI sI}",                      //
                                        "uuid", gpu->uuid,                             //
                                        "energy_j", gpu->energy_j,                     //
                                        "busy_s", gpu->busy_s,                         //
                                        "locked", gpu->locked || gpu->memory_locked,   //
                                        "limit_w", gpu->limit_w,                       //
                                        "setter_calls", (json_int_t)gpu->setter_calls, //
                                        "synchronisations", (json_int_t)gpu->synchronisations));
    }
    sim_unlock(world);
    return json_result("simulated", "sf so s[]", "duration_s", time_s, "by_gpu", gpus, "warnings");
}
