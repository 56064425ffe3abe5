/* What the parts of a comparison's report share. */
#pragma once

#include "report/comparison_report.h"

enum { TERMINAL_ROWS = 20 };

/* How figures are given in one unit of work. */
struct wording {
    const char *unit;
    const char *amount, *short_amount; /* of the work that costs are given for */
    double amount_size;
};

const struct wording *wording_of(const struct run_result *run);

/* Text, or a trait's label, cut to fit a table. */
struct phrase shortened(const char *text);
struct phrase label_of(const struct run_result *run, int trait);
struct phrase phrase_of_gpus(const struct run_result *run);

/* Adds a part to a list that has commas between them, unless it is empty or does not fit. */
void add_part(struct sentence *list, const char *prefix, const char *part);

/* "Llama 8B, FP8, 2 × H100, batch 64, compile yes": those of `traits` that say anything. */
struct sentence run_name(const struct run_result *run, trait_set traits);

/* What a run's figures rest on. */
struct phrase basis_of(const struct run_result *run);

/* "+25.0 ± 1.1%", or "+25.0%". */
struct phrase phrase_of_change(struct estimate change);

/* Appends "25 ± 1.1% less", or what to say of a change that may be none. */
void append_change(struct document *document, struct estimate change, const char *fall,
                   const char *rise, const char *neither);

/* Which other columns or labels were taken as factors, and which were not. */
void describe_columns(struct document *document, const struct comparison *comparison);

/* A section for each factor in which runs are paired. */
void describe_pairs(struct document *document, const struct comparison *comparison);

/* For the trials of one `try`: the recommendation, and the table. */
void describe_chosen_variant(struct document *document, const struct comparison *comparison);
void describe_trials(struct document *document, const struct comparison *comparison);
