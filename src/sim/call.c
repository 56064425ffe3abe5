#include "sim/call.h"

#include <unistd.h>

#include "base/clock.h"

struct call call_enter(const char *function, const struct sim_gpu *gpu, unsigned absent)
{
    struct sim_world *world = sim_attach();

    if (!world)
        return (struct call){NULL, absent};
    sim_lock(world);
    int code = sim_fault(world, function, gpu);
    if (!code)
        return (struct call){world, 0};
    sim_unlock(world);
    if (code == SIM_HANG)
        for (;;)
            pause();
    return (struct call){NULL, (unsigned)code};
}

void call_leave(struct call *call)
{
    if (call->world)
        sim_unlock(call->world);
}

bool call_wait(struct call *call, double seconds)
{
    if (call->world->virtual_time)
        return false;
    sim_unlock(call->world);
    clock_sleep(seconds);
    sim_lock(call->world);
    return true;
}
