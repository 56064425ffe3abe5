/* What a command may write over: an earlier output of the same form, and nothing else. */
#pragma once

#include "cli/command.h"

struct output_form {
    const char *name;    /* such as "a plan" */
    const char *opening; /* a regular expression that the start of every such file matches */
};

extern const struct output_form page_form, profile_form, plan_form, frontier_form, policy_form,
    totals_form, exercise_form, run_folder_form;

/* Refuses a command line with an output that would lose anything, or cannot be written. */
bool outputs_check(const struct command *command, const void *settings, char **operands,
                   struct error *error);

/* Refuses a path that holds anything but this form. A job may have put something there since. */
bool output_check_replaceable(const char *path, const struct output_form *form,
                              struct error *error);
