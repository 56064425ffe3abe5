/* Results as one self-contained page, with no scripts. */
#pragma once

#include "control/outcome.h"
#include "report/plan_result.h"

bool html_write_plan(const char *path, const struct plan_result *result,
                     const struct warnings *warnings, struct error *error);

/* `command` is the job's command line, and ends with NULL. */
bool html_write_outcome(const char *path, const struct outcome *outcome, char *const *command,
                        const struct warnings *warnings, struct error *error);
