/* Keeps a GPU under load and logs what it does, from a child process that changes no setting. */
#pragma once

#include "doctor/load_log.h"
#include "gpu/device.h"
#include "gpu/subprocess.h"

/* What the two processes share. */
struct load_shared {
    char uuid[GPU_TEXT_SIZE];
    _Atomic enum load_kind wanted;
    atomic_bool samples_fast; /* so only energy and power are read, but far more often */

    atomic_bool sized;
    atomic_bool failed; /* set after the text */
    struct error error;
    _Atomic double fed_s; /* when the load last showed that it is alive */
    struct load_log log;
};

struct load_runner {
    struct subprocess subprocess;
    struct load_shared *shared;
    double started_s;
};

/* It starts without a load. Stop it even if this fails. */
bool load_runner_start(struct load_runner *runner, const char *uuid, struct error *error);

/* Fails if the load or the readings have stopped, or another process has come to the GPU. */
bool load_runner_check(struct load_runner *runner, struct error *error);

bool load_runner_is_ready(const struct load_runner *runner);

void load_runner_stop(struct load_runner *runner);
