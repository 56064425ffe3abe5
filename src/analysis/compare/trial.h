/* A trial is one short run of one variant of a command, under `try`. */
#pragma once

#include "analysis/compare/steady.h"

#define TRIAL_LOG "output.log" /* in its run folder, like the next */
#define TRIAL_OUTPUT "output"
#define TRIAL_PLACEHOLDER "{trial}"

/* Between readings. It is short, to show when the energy counter steps. */
#define TRIAL_INTERVAL_S 0.025

enum trial_status {
    TRIAL_MEASURED,
    TRIAL_TOO_SHORT, /* it ended well, but with too few steady steps */
    TRIAL_UNMETERED, /* its GPUs gave no readings */
    TRIAL_FAILED,
    TRIAL_OUT_OF_MEMORY,
    TRIAL_TIMED_OUT,
    TRIAL_INTERRUPTED,
    TRIAL_STATUSES
};

struct variant_setting {
    const char *name, *value;
};

/* None of its text holds a secret. Each list of words ends with NULL. */
struct trial_record {
    const char *try_name; /* the same for the trials of one `try` */
    bool simulated;
    int variant, variant_count;
    int setting_count;
    struct variant_setting *settings;
    char **command;                /* as the user would run it */
    double slowdown, quality_loss; /* that were allowed; either may be NAN */

    enum trial_status status;
    int exit_status; /* if it ended by itself; else -1 */
    int last_step;   /* that counts, since the later ones ran while it was being stopped */
    char **last_lines;

    /* These follow from its folder. */
    const char *folder;
    struct step_series series;
    int index; /* among the trials of its list */
    int run;   /* among the list's runs; -1 unless it was measured */
};

struct stopping_rule {
    double margin;   /* to be reached; NAN for the default, which loosens as a noisy job goes on */
    bool needs_loss; /* to judge the variants */
    struct trial_record *const *earlier;
    int earlier_count;
};

/* The wider of the margins of its steady steps' energy and time; NAN if they are too few. */
double trial_margin(const struct step_series *series);

/* Whether a trial of this variant has run for long enough. */
bool trial_is_done(const struct step_series *series, int variant, const struct stopping_rule *rule);

/* Whether the first bytes of a word name the option by which a well-known trainer saves. */
bool is_output_option(const char *word, size_t length);
