/* Learns a running job and plans its clocks: it measures, probes, calibrates, plans and checks. */
#pragma once

#include "policy/energy/probing.h"
#include "policy/job_model.h"

struct tuner {
    const struct job_setup *job;
    struct tuning *tuning;
    struct history *history;
    struct arena arena, profile_arena, plan_arena;

    const struct profile *stored; /* which may spare the probes, or NULL */
    long baseline_until;          /* no clock is changed before this step */
    struct outlier_filter outlier_filter;
    double *scratch_s;
    int restarts;
    bool still_varies; /* set by the caller, so that a SAFE_CLOCK lasts */
    struct probing probing;
    long refit_steps;  /* of the baseline, at which the profile is fitted once more; or 0 */
    bool keeps_probes; /* the last round is whole, and is of the present work */

    struct switch_timer switch_timer;
    bool call_assumed; /* by the plan, which was made before any call was timed */

    long plan_ordered; /* steps, since the baseline was last measured in full */
    struct guard guard;
    struct step_stats check;
    int unexpected_steps;                 /* in a row */
    bool plan_mispredicted, plan_ignored; /* in the step that started a check */
};

/* Close it even if this fails. */
bool tuner_open(struct tuner *tuner, const struct job_setup *job, struct tuning *tuning,
                struct history *history, struct error *error);
void tuner_close(struct tuner *tuner);

/* On failure the tuner stops. */
bool tuner_observe(struct tuner *tuner, const struct step *reported, struct error *error);

/* These replace `tuner_observe` for a step that a straggler or a power cap has made useless. */
void tuner_skip(struct tuner *tuner, long step);
void tuner_skip_capped(struct tuner *tuner, long step);

/* And this for a step that was spent on measuring something else. */
void tuner_count_as_probe(struct tuner *tuner, struct cost step);

/* `may_dither` says that nothing else is using the allowed slowdown. */
struct directive tuner_direct(struct tuner *tuner, long step, bool may_dither);

/* The kind of step that an order makes: "baseline", "probe", "plan" or "other". */
const char *tuner_name_order(const struct tuner *tuner, int order);

/* These take effect in the next plan. `priced` is a copy of the profile with other energies. */
void tuner_set_energies(struct tuner *tuner, const struct profile *priced);
void tuner_set_seen_switch_s(struct tuner *tuner, double switch_s);

/* Plans again from the profile and the switch time as they now are. Call it only while PLANNED. */
bool tuner_replan(struct tuner *tuner, struct error *error);

/*
 * Measures the baseline again, since the GPUs as found have changed speed. Whole probes are kept.
 */
void tuner_forget_baseline(struct tuner *tuner);

/*
 * The same for its probes too, since the steps are measured otherwise from now on. A safe clock
 * stays.
 */
void tuner_forget_steps(struct tuner *tuner);

/* Gives up planning until the steps settle. It needs a baseline. */
bool tuner_use_safe_clock(struct tuner *tuner, struct error *error);

/* Takes the job for a new workload, and learns it. */
void tuner_relearn(struct tuner *tuner);

/* From now on it only measures. */
void tuner_stop(struct tuner *tuner);
