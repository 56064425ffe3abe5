/* Runs a job under a session in real time: its process, its sockets, its threads and its daemon. */
#pragma once

#include "session/session.h"

struct launch_options {
    const char *output, *html;     /* either may be NULL */
    bool owns_output;              /* that folder has been made for this run alone */
    char **command;                /* to run, if the session's has had secrets taken out; or NULL */
    struct visible_gpus more_gpus; /* than those that the job can see */
    bool sudo;                     /* a private daemon may be started through it */
    bool was_root;                 /* see become_sudo_user */
    bool sidecar;                  /* the job is the process that started this one */
};

struct launch_result {
    int status;                    /* the job's, as a shell gives it */
    const struct session *session; /* NULL if there is nothing to report */
    const char *html;              /* NULL unless this process is to write the page */
};

/*
 * Fails only for outputs that could not be written, before the job has started. Whatever else goes
 * wrong, the job runs. Call it once in a process: the session is never freed, since a thread that
 * is stuck in the driver may outlive it.
 */
bool launch_job(const struct session_options *session, const struct launch_options *options,
                struct launch_result *result, struct error *error);
