/* What a comparison says, for terminals and pages alike. All of it is plain text. */
#pragma once

#include "analysis/compare/comparison.h"
#include "base/phrase.h"

/* The recommendation, or why there is none. */
struct sentence say_comparison(const struct comparison *comparison);

/* "Llama 8B, FP8, 2 × H100, batch 64": those of `traits` that are known, and if it is simulated. */
struct sentence say_run(const struct candidate *run, unsigned traits);

/* How the pairs of one factor came out on the whole, or that there are none. */
struct sentence say_factor(const struct comparison *comparison, enum trait_name factor);

/* What a contrast compares, and how it came out. */
struct sentence say_subject(const struct contrast *contrast);
struct sentence say_finding(const struct contrast *contrast);

/* The factors in the order of the reports. */
enum { FACTORS = 3 };
extern const struct factor {
    enum trait_name trait;
    const char *heading, *rule;
} report_factors[FACTORS];

/* A table of runs. Its first NAME_FIELDS columns are words, and the others figures. */
enum field {
    FIELD_NAME,
    FIELD_ARCHITECTURE,
    FIELD_PRECISION,
    FIELD_GPUS,
    FIELD_BATCH,
    FIELD_THROUGHPUT,
    FIELD_POWER,
    FIELD_EFFICIENCY,
    FIELD_MEGAWATT,
    FIELD_COST,
    FIELD_CARBON,
    FIELD_QUALITY,
    FIELD_BASIS,
    FIELD_SOURCE,
    FIELDS,
};
#define NAME_FIELDS FIELD_BATCH

/* NULL for a column that this comparison does without. */
const char *field_heading(const struct comparison *comparison, enum field field);
struct sentence say_field(const struct comparison *comparison, const struct standing *standing,
                          enum field field);
