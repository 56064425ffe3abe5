#include "sim/totals.h"

#include "sim/engine.h"

enum { TOTALS_VERSION = 1 };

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
    return json_pack("{si ss sf so s[]}", "version", TOTALS_VERSION, "basis", "simulated",
                     "duration_s", time_s, "by_gpu", gpus, "warnings");
}
