/* What the grid asks for: a table, or OpenADR 3 events. */
#pragma once

#include "site/curtailment.h"
#include "site/files/grid_time.h"

/* Whether a text is JSON that has ended. A table cannot show that. */
bool curtailments_are_whole(const char *text);

/* Modifies the text. `path` is for messages. */
bool curtailments_parse(const char *path, char *text, struct grid_clock *clock, struct arena *arena,
                        struct curtailments *curtailments, struct warnings *warnings,
                        struct error *error);
