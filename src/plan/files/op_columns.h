/* The columns that profiles, plans and measured runs have in common. */
#pragma once

#include "plan/files/schedule_file.h"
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

/* A table that lists operations starts with these columns. */
enum { OP_STAGE, OP_INSTRUCTION, OP_MICROBATCH, OP_FREQUENCY, OP_RANK, OP_ORDER, OP_COLUMNS };
#define COLUMNS_OF_OP \
    COLUMN_STAGE, COLUMN_INSTRUCTION, COLUMN_MICROBATCH, COLUMN_FREQUENCY, COLUMN_RANK, COLUMN_ORDER

/* The schedule that was chosen, or else the one that the table spells out, or else 1F1B. */
bool op_table_graph(const struct table *table, struct schedule_choice choice, struct arena *arena,
                    struct graph *graph, struct error *error);

/* Stores a row's clock under its operation, whose number it sets. Zeroes mark those not seen. */
bool op_table_take(const struct table *table, int row, const struct graph *graph, int *core_mhz,
                   int *op, struct error *error);

/* Refuses clocks among which one was never stored. The error lacks the path. */
bool op_table_check_complete(const struct graph *graph, const int *core_mhz, struct error *error);
