/* The columns that profiles, plans and measured runs have in common. */
#pragma once

#include "plan/graph.h"
#include "tables/table.h"

/* clang-format off */
#define COLUMN_RUN {.name = "run", .dimension = WHOLE}
#define COLUMN_STAGE {.name = "stage", .dimension = WHOLE}
#define COLUMN_INSTRUCTION {.name = "instruction", .aliases = " pass ", .words = pass_names}
#define COLUMN_MICROBATCH {.name = "microbatch", .dimension = WHOLE}
#define COLUMN_FREQUENCY \
    {.name = "frequency", .aliases = " freq clock core ", .dimension = MEGAHERTZ, .positive = true}
#define COLUMN_TIME {.name = "time", .aliases = " duration ", .dimension = SECONDS, .positive = true}
#define COLUMN_ENERGY {.name = "energy", .dimension = JOULES, .positive = true}
#define COLUMN_VERSION {.name = "version", .dimension = WHOLE, .optional = true}
#define COLUMN_RANK {.name = "pipeline_rank", .dimension = WHOLE, .optional = true}
#define COLUMN_ORDER {.name = "pipeline_order", .dimension = WHOLE, .optional = true}
/* clang-format on */
