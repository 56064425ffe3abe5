/* What `run` and `measure` both do before they start a job. */
#pragma once

#include "cli/commands.h"
#include "session/rank_server.h"
#include "session/run_folder.h"

/* For settings with the fields `output`, `html` and `json`. */
/* clang-format off */
#define OPTIONS_WRAPPER \
    {OPTION("output", "FOLDER", TEXT, output, "the run folder, new or empty (default: one in ./wattshed-runs)"), \
     .letter = 'o'}, \
    OPTION_HTML, \
    {OPTION("json", NULL, FLAG, json, "leave the summary to the run folder's summary.json")}
/* clang-format on */

/* Refuses now a folder or a page that could not be written later. Either may be NULL. */
bool reserve_outputs(struct run_folder *folder, const char *output, const char *html,
                     char **command, struct error *error);

/* Makes up a name by which a site can tell the job from its user's others. */
void name_run(char name[static RUN_NAME_SIZE]);

/* Makes the job report to `server`, which can be closed even if this fails. */
bool hook_job(struct rank_server *server, struct error *error);
