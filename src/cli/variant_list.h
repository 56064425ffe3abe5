/* The variants of a command: each combination of the values that --vary gives its placeholders. */
#pragma once

#include "analysis/compare/trial.h"
#include "cli/command.h"

enum { VARIANTS_MAX = 64 };

struct varied_name {
    const char *name;
    int count;
    const char *values[VARIANTS_MAX];
};

struct variant_list {
    char **command;
    int count; /* the last name's values change fastest */
    int name_count;
    struct varied_name names[REPEATS_MAX];

    bool has_trial_folder;     /* the command holds the placeholder for one */
    const char *output_option; /* that names a real folder, which trials must not get; or NULL */
};

bool variant_list_parse(const struct text_list *varied, char **command, struct arena *arena,
                        struct variant_list *list, struct error *error);

/* Each ends with NULL. */
struct variant_commands {
    char **real;  /* to run */
    char **shown; /* the same without its secrets */
};

/*
 * Gives the commands that write to `folder`, and fills in the trial's settings and its command for
 * the user. The trial names the variant. Returns false if memory runs out.
 */
bool variant_list_expand(const struct variant_list *list, const char *folder, struct arena *arena,
                         struct trial_record *trial, struct variant_commands *commands);

/* Refuses a trial's folder that would not stay text in the command. */
bool variant_list_check_folder(const struct variant_list *list, const char *folder,
                               struct error *error);
