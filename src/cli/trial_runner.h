/*
 * Runs one trial. A process of its own records the variant as `measure` would. This one reads the
 * run folder as that grows, just as `compare` will, and stops the job when it has seen enough.
 */
#pragma once

#include "analysis/tariff.h"
#include "cli/variant_list.h"

struct trial_options {
    struct variant_commands commands;
    struct stopping_rule rule;
    double timeout_s;
    struct tariff tariff;
};

/*
 * The trial's folder must exist. Completes the record and stores it. `*signal` becomes the number
 * of any that cut the trial short. Fails only for what would stop every later trial too.
 */
bool trial_run(struct trial_record *trial, const struct trial_options *options, struct arena *arena,
               int *signal, struct error *error);
