/* The commands of `wattshed`, and what several of them share. */
#pragma once

#include <jansson.h>

#include "analysis/power_stats.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/outputs.h"
#include "cli/tariff_options.h"
#include "gpu/visible_gpus.h"
#include "plan/files/schedule_file.h"
#include "plan/profile.h"
#include "policy/budget/trained_policy.h"
#include "policy/levers.h"
#include "report/render.h"

extern const struct command run_command, measure_command, simulate_command, plan_pipeline_command,
    plan_kernels_command, calibrate_command, predict_command, analyze_command, doctor_command,
    compare_command, control_sweep_command, control_steer_command, control_train_command,
    control_evaluate_command, fleet_size_command, fleet_allocate_command, fleet_serve_command,
    fleet_status_command, fleet_report_command, status_command, reset_command, completion_command,
    try_command, top_command;

/* clang-format off */
#define OPTION_JSON {OPTION("json", NULL, FLAG, json, "print one JSON object")}
#define OPTION_HTML {OPTION("html", "FILE", TEXT, html, "write a page with charts"), .writes = &page_form}
#define OPTION_IDLE_POWER \
    {OPTION("idle-power", "W", QUANTITY, idle_w, "what a waiting GPU draws, in place of the profile's"), \
     .dimension = WATTS}
#define OPTION_SWITCH_TIME(fallback_) \
    {OPTION("switch-time", "S", QUANTITY, switch_s, "how long a clock change takes to act"), \
     .dimension = SECONDS, .fallback = (fallback_)}
#define OPTION_PUE(field) \
    {OPTION("pue", "X", QUANTITY, field, "the facility's power usage effectiveness, to add its cooling and losses"), \
     .dimension = NUMBER}
#define OPTION_OBSERVED_BUDGET \
    {OPTION("budget", "W", QUANTITY, budget_w, "for all the GPUs together, to see how often it is exceeded"), \
     .dimension = WATTS}
#define OPTION_WINDOWS(field) \
    {OPTION("windows", "S,...", TEXT, field, "over which the summary gives peaks (default 0.5,30,300)")}
#define OPTION_GPUS_PER_RANK \
    {OPTION("gpus-per-rank", "N", COUNT, gpus_per_rank, "tensor-parallel GPUs, each as profiled"), \
     .fallback = "1"}
#define OPTIONS_SCHEDULE \
    {OPTION("schedule", "NAME|FILE", TEXT, schedule.name, "1f1b (the default), gpipe, interleaved or a PyTorch CSV"), \
     .choices = "1f1b,gpipe,interleaved"}, \
    {OPTION("stages-per-rank", "N", COUNT, schedule.stages_per_rank, "when interleaved (default 2)")}
#define OPTIONS_BROKER \
    {OPTION("nats", "URLS", TEXT, broker.servers, "the NATS servers, with commas between them"), \
     .fallback = "nats://127.0.0.1:4222"}, \
    {OPTION("site", "NAME", TEXT, broker.site, "tells sites on one broker apart"), .fallback = DEFAULT_SITE}, \
    {OPTION("credentials", "FILE", TEXT, broker.credentials, "a .creds file, or a line of USER:PASSWORD")}, \
    {OPTION("tls-ca", "FILE", TEXT, broker.ca, "the certificate authority of the servers")}, \
    {OPTION("tls-certificate", "FILE", TEXT, broker.certificate, "this client's, if the servers ask for one")}, \
    {OPTION("tls-key", "FILE", TEXT, broker.key, "its key")}

/* For settings with a `struct terms terms`. */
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

#define JOB_CHOICES "one-gpu,sharded"
#define LEVER_CHOICES "concurrency,group-size,completion-length,pause,clock,power-limit"
#define DEFAULT_SLOWDOWN 0.005

/* A named schedule needs --microbatches, which is 0 if left out. A file's graph must agree. */
bool check_microbatches_given(struct schedule_choice schedule, int microbatches,
                              struct error *error);
bool check_microbatches_agree(struct schedule_choice schedule, int microbatches,
                              const struct graph *graph, struct error *error);

/* Reads a profile, with `idle_w` as its idle power unless that is NAN. */
bool load_profile(const char *path, double idle_w, struct arena *arena, struct profile *profile,
                  struct warnings *warnings, struct error *error);

/* The same as terms_check, but a budget that is missing is asked for by its option. */
bool check_terms(struct terms terms, struct error *error);

bool parse_lever(const char *option, const char *name, enum lever_kind *lever, struct error *error);

/* With a `path` of NULL, the policy is NULL too. */
bool load_policy(const char *path, struct arena *arena, const struct policy **policy,
                 struct error *error);

/* Reads an option's quantities, which have commas between them. */
bool parse_list(const char *option, const char *text, enum dimension dimension, double *values,
                int most, int *count, struct error *error);

/* Adds the GPUs that --gpus names. */
bool parse_gpus(const char *list, struct visible_gpus *gpus, struct error *error);

/* Reads --windows. With NULL it gives none, which stands for the default. */
bool parse_windows(const char *text, struct power_stats_options *options, struct error *error);

/* Takes --pue, which is NAN if it was left out. */
bool take_pue(double pue, struct power_stats_options *options, struct error *error);

void print_warnings(const struct warnings *warnings);

/* Prints a result with its warnings, and frees it. */
bool print_json(json_t *result, const struct warnings *warnings, struct error *error);

/* Prints the document as text, or else `json`, which it frees. That is NULL unless it is wanted. */
bool print_result(const struct document *document, bool as_json, json_t *json, struct error *error);

/* How a command ends: writes the page if one is wanted, and prints the warnings and the result. */
bool emit_result(const struct document *document, bool as_json, json_t *json, struct error *error);

/* The same, but `json` is worked out only if it is wanted. */
#define EMIT_RESULT(document, as_json, json, error) \
    emit_result(document, as_json, (as_json) ? (json) : NULL, error)
