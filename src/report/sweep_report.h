/* A sweep of levers as text, as JSON and as a page or part of one. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/phrase.h"
#include "policy/budget/lever_sweep.h"

struct swept_job {
    const struct lever_sweep *sweep;
    const char *unit; /* "tokens", or "steps" or "batches" where none are counted */
    bool simulated;
};

void text_print_sweep(FILE *out, struct swept_job job);
json_t *json_of_sweep(struct swept_job job);
void page_sweep(FILE *out, struct swept_job job);
bool html_write_sweep(const char *path, struct swept_job job, struct error *error);

/* One lever's finding. */
struct sentence say_authority(enum lever_kind kind, const struct swept_lever *lever);
json_t *json_of_swept_lever(enum lever_kind kind, const struct swept_lever *lever);
