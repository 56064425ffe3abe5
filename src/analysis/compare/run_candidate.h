/* What a run folder shows of its job, for `compare`. Use it through candidate_files.h. */
#pragma once

#include "analysis/compare/candidate.h"

bool run_candidate_read(const char *folder, struct arena *arena, struct candidates *runs,
                        struct warnings *warnings, struct error *error);
