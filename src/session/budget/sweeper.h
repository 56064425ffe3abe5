/* Sweeps the levers of a live job, and then leaves it as it was. */
#pragma once

#include "policy/budget/lever_sweep.h"
#include "session/budget/trial_runner.h"

struct sweeper {
    struct trial_runner *trial_runner;
    struct sweep_request request;
    double turn_s; /* the least that a turn lasts */

    bool begun, trying;
    struct lever_sweep sweep;
    enum lever_kind lever;
    double setting;
    struct batch_answer answer; /* to the first process that began the latest batch */
    double lap_s;               /* of work in the latest lap, without its pause */
};

/* It listens to the trial runner's recorder from now on. */
void sweeper_open(struct sweeper *sweeper, struct trial_runner *trial_runner,
                  const struct sweep_request *request, double turn_s);

/* Call every TRIAL_RUNNER_PERIOD_S. */
void sweeper_tick(struct sweeper *sweeper, double now_s);

/* Warns of what the job was too short for. */
void sweeper_finish(struct sweeper *sweeper);
