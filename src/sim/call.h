/* What every call into a stand-in library does first and last. */
#pragma once

#include "sim/engine.h"

struct call {
    struct sim_world *world; /* locked, unless NULL */
    unsigned code;           /* if not 0, the call fails with it */
};

/* Locks the world, or gives the code of a fault, or never returns. `absent` is for no world. */
struct call call_enter(const char *function, const struct sim_gpu *gpu, unsigned absent);
void call_leave(struct call *call);

/* Lets real time pass with the world unlocked. In virtual time nothing can wait: returns false. */
bool call_wait(struct call *call, double seconds);

/* Starts a function's body: declares `call` and `world`, and unlocks on every way out. */
#define ENTER(gpu, absent)                                                                     \
    struct call call __attribute__((cleanup(call_leave))) = call_enter(__func__, gpu, absent); \
    struct sim_world *world __attribute__((unused)) = call.world;                              \
    if (!world)                                                                                \
    return call.code
