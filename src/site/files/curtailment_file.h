/* What the grid asks for: a table, or OpenADR 3 events. */
#pragma once

#include "site/curtailment.h"

/* `now_s` is the time that "now" and offsets such as "+30s" refer to. */
bool curtailments_read(const char *path, double now_s, struct arena *arena,
                       struct curtailments *curtailments, struct warnings *warnings,
                       struct error *error);
