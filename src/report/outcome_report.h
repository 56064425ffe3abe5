/* What became of a job under `wattshed run`, as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/phrase.h"
#include "policy/energy/outcome.h"

/* Prints nothing for a job whose steps were never measured. */
void text_print_outcome(FILE *out, const struct outcome *outcome);
json_t *json_of_outcome(const struct outcome *outcome);

/* `command` is the job's command line, and ends with NULL. */
bool html_write_outcome(const char *path, const struct outcome *outcome, char *const *command,
                        const struct warnings *warnings, struct error *error);

/* The rest is what the text and the page share. */
#define NOTABLE_LOSS_S 0.05

/* "7339 ± 12 J", to as many digits as mean something, or "unknown". */
struct phrase phrase_of_estimate(struct estimate estimate, const char *unit);
struct phrase phrase_of_share(struct estimate share);

/* How the plan was learnt, and what the guard did. */
struct phrase phrase_of_history(const struct history *history);
struct phrase phrase_of_straggling(const struct straggling *straggling);
struct sentence say_regions(const struct region_history *regions);

/* Empty if no site has held the job back. */
struct sentence say_rationing(const struct rationing *rationing);
