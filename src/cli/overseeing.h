/* What `run --budget` and `control sweep` both do to get hold of a job's GPUs. */
#pragma once

#include "cli/commands.h"
#include "cli/private_daemon.h"
#include "cli/watch.h"
#include "session/lever_control.h"

/* clang-format off */
#define OPTION_SUDO \
    {OPTION("sudo", NULL, FLAG, sudo, "with no daemon running, start one for this job through sudo")}
#define OPTION_GPUS \
    {OPTION("gpus", "N,...", TEXT, gpus, "more GPUs that work for the job, such as a vLLM server's")}
/* clang-format on */

/* Adds the GPUs that --gpus names. */
bool parse_gpus(const char *list, struct visible_gpus *visible_gpus, struct error *error);

struct oversight {
    struct watch *watch;
    struct lever_control control;
    struct private_daemon daemon;
    struct path socket;
    struct error no_control_reason; /* why there is no daemon, if there is none */
    struct channel channels[VISIBLE_GPUS_MAX];
};

struct oversight_options {
    const char *gpus, *output, *html;
    double window_s;
    bool sudo;
    bool needs_daemon;
};

/* `oversight` must be zeroed but for its watch, which has its command. */
bool oversight_prepare(struct oversight *oversight, struct oversight_options options,
                       struct error *error);

/* Opens the control, and waits for the leases and the first settings. Call as the watch starts. */
void oversight_start(struct oversight *oversight, struct lever_control_options options);

void oversight_check(struct oversight *oversight);

/* Gives the GPUs back. */
void oversight_stop(struct oversight *oversight);
