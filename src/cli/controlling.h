/* The options of the commands that hold a budget. */
#pragma once

#include "base/file.h"
#include "cli/commands.h"
#include "policy/budget/policy.h"
#include "policy/levers.h"

#define JOB_CHOICES "one-gpu,sharded"
#define LEVER_CHOICES "concurrency,group-size,completion-length,pause,clock,power-limit"

/* For settings with a `struct terms terms`. */
/* clang-format off */
#define OPTION_BUDGET(help_) {OPTION("budget", "W", QUANTITY, terms.budget_w, help_), .dimension = WATTS}
#define OPTION_VIOLATIONS(fallback_) \
    {OPTION("violations", "P%", QUANTITY, terms.violations, "the share of readings that may exceed it"), \
     .dimension = SHARE, .fallback = (fallback_)}
#define OPTION_WINDOW(fallback_) \
    {OPTION("window", "S", QUANTITY, terms.window_s, "over which power is judged; 0 takes each reading alone"), \
     .dimension = SECONDS, .fallback = (fallback_)}
#define OPTION_POLICY {OPTION("policy", "FILE", TEXT, policy, "from control train, in place of the default policy")}
#define OPTION_SEED {OPTION("seed", "N", QUANTITY, seed, "for all that is random"), .dimension = WHOLE, .fallback = "1"}
/* clang-format on */

/* The same as terms_check, but a budget that is missing is asked for by its option. */
bool check_terms(struct terms terms, struct error *error);

bool parse_lever(const char *option, const char *name, enum lever_kind *lever, struct error *error);

/* With a `path` of NULL, the policy is NULL too. */
bool load_policy(const char *path, struct arena *arena, const struct policy **policy,
                 struct error *error);
