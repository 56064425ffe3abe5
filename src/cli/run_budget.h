/* `run --budget`, and the settings that it shares with plain `run`. */
#pragma once

#include "policy/budget/allowance.h"

struct settings {
    double slowdown, switch_s;
    struct terms terms;
    const char *budget_file, *steer, *policy, *gpus;
    const char *output, *html;
    bool kernels, memory_clock, pausable, sudo, json, sidecar;
};

/* Returns the exit status. */
int run_on_budget(const struct settings *settings, char **command);
