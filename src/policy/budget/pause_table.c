#include "policy/budget/pause_table.h"

#include <string.h>

#include "base/text.h"

#define ROW_LIFE_S 1

int pause_table_size(const struct pause_table *table)
{
    unsigned joined = table->joined;

    return joined < PAUSE_ROWS ? (int)joined : PAUSE_ROWS;
}

bool pause_row_is_live(const struct pause_row *row, double now_s)
{
    double posted_s = row->posted_s;

    return posted_s > 0 && now_s - posted_s < ROW_LIFE_S;
}

uint64_t pause_table_key(const char *gpu_uuid)
{
    return text_hash(TEXT_HASH_START, gpu_uuid, strlen(gpu_uuid));
}

const struct pause_row *pause_table_find(const struct pause_table *table, uint64_t gpu,
                                         double now_s)
{
    for (int i = 0; i < pause_table_size(table); i++)
        if (table->rows[i].gpu == gpu && pause_row_is_live(&table->rows[i], now_s))
            return &table->rows[i];
    return NULL;
}

struct pause_totals pause_table_add_up(const struct pause_table *table, double now_s)
{
    struct pause_totals totals = {0};

    for (int i = 0; i < pause_table_size(table); i++) {
        const struct pause_row *row = &table->rows[i];

        if (!pause_row_counts(table, row, now_s))
            continue;
        totals.gpus++;
        totals.idle_w += row->idle_w;
        totals.work_w += row->work_w;
        totals.queued_j += row->queued_j;
        totals.next_j += row->next_j;
        totals.longest_j += row->longest_j;
        totals.seen_s = greater(totals.seen_s, row->seen_s);
        totals.queued_s = greater(totals.queued_s, row->queued_j / row->work_w);
    }
    return totals;
}
