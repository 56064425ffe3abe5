#include "support/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/environment.h"

/* Retaining one takes system calls, and a virtual host changes GPU at every pass. */
static CUcontext contexts[SIM_GPUS_MAX];

struct sim_setup machine_setup(int gpus, uint64_t seed)
{
    return (struct sim_setup){
        .model = "a100",
        .gpus = gpus,
        .limit_w = NAN,
        .switch_s = 0.005,
        .settling_s = NAN,
        .counter_period_s = 0.1,
        .seed = seed,
        .virtual_time = true,
    };
}

/* A stand-in maps the file once, so it first meets the largest world that the file can hold. */
static void attach_stand_ins(const char *path)
{
    struct error error;
    int count;

    assert_ok(sim_create(path, SIM_GPUS_MAX, &error), &error);
    setenv(ENV_SIMULATION, path, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_non_null(sim_attach());
    sim_attach()->virtual_time = true;
    sim_attach()->next_s = INFINITY;
    assert_int_equal(nvmlInit_v2(), NVML_SUCCESS);
    assert_int_equal(cuDeviceGetCount(&count), CUDA_SUCCESS);
}

struct sim_world *machine_start(struct sim_setup setup)
{
    static struct path path;
    struct error error;

    if (!*path.text) {
        path = scratch_path("gpus");
        attach_stand_ins(path.text);
    }
    memset((void *)contexts, 0, sizeof contexts);

    struct sim_world *world = sim_build(path.text, &setup, &error);
    assert_ok(world, &error);
    return world;
}

void machine_add_fault(struct sim_world *world, const char *fault)
{
    struct error error;

    assert_ok(sim_add_fault(world, fault, &error), &error);
}

void *machine_use_gpu(int gpu)
{
    if (!contexts[gpu])
        assert_int_equal(cuDevicePrimaryCtxRetain(&contexts[gpu], gpu), CUDA_SUCCESS);
    cuCtxSetCurrent(contexts[gpu]);
    return contexts[gpu];
}

void machine_run_until(struct sim_world *world, double time_s)
{
    world->now_s = time_s;
    sim_lock(world);
    for (int gpu = 0; gpu < world->gpu_count; gpu++)
        sim_refresh(world, &world->gpus[gpu]);
    sim_unlock(world);
}
