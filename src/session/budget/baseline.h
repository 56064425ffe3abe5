/*
 * What a job does when nothing holds it back. A look is a trial in which it is let go to show that.
 * The first is borrowed from the allowance, and later ones wait until they have been saved for.
 */
#pragma once

#include "session/budget/trial_runner.h"

/* Start with `{.trial_runner = ..., .allowance = ..., .may_borrow = true}`. */
struct baseline {
    struct trial_runner *trial_runner;
    const struct allowance *allowance;
    bool may_borrow;
    bool rationed; /* by a site, whose limit no look can lift */

    bool held; /* the job has been, at some time */
    bool looking;
    double look_ends_s; /* at the latest; and after a look, when it has left the window */
    double next_look_s;
    struct leg sum;
    int era; /* of the laps in that */
};

/* Takes a lap. `is_free` says that nothing could have held it back; `is_whole`, no waves did. */
void baseline_add(struct baseline *baseline, struct leg leg, bool is_free, bool is_whole);

/* Starts a look if one is due. Call it between laps, with the latest. */
void baseline_consider_look(struct baseline *baseline, struct leg leg);

/* Ends any look, and puts off the next. */
void baseline_end_look(struct baseline *baseline);

struct yield baseline_yield(const struct baseline *baseline);
