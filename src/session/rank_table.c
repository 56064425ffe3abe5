#include "session/rank_table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void drop_first_report(struct job_rank *rank)
{
    op_list_free(&rank->reports[0].ops);
    memmove(rank->reports, rank->reports + 1, (size_t)--rank->report_count * sizeof *rank->reports);
}

static void drop_reports(struct job_rank *rank)
{
    while (rank->report_count)
        drop_first_report(rank);
    rank->ahead_s = (struct tally){0};
}

void rank_table_free(struct rank_table *table)
{
    for (int i = 0; i < table->size; i++)
        drop_reports(&table->ranks[i]);
    free(table->ranks);
    *table = (struct rank_table){0};
}

bool rank_table_join(struct rank_table *table, struct link *link, const struct hello *hello,
                     struct error *error)
{
    if (hello->ranks > RANK_TABLE_MAX)
        return fail(error, "the job has %d ranks, and Wattshed's limit is %d", hello->ranks,
                    RANK_TABLE_MAX);
    if (table->present == 0 && table->size != hello->ranks) {
        rank_table_free(table);
        table->ranks = calloc((size_t)hello->ranks, sizeof *table->ranks);
        if (!table->ranks)
            return fail_memory(error);
        table->size = hello->ranks;
    }
    if (hello->ranks != table->size || table->ranks[hello->rank].link)
        return fail(error,
                    "the command runs more than one job at once (give each its own wattshed run)");

    struct job_rank *rank = &table->ranks[hello->rank];
    drop_reports(rank);
    memset(rank->region_schedules, 0, sizeof rank->region_schedules);
    rank->link = link;
    rank->hello = *hello;
    rank->cap_status = (struct cap_status){0};
    rank->has_site_order = false;
    table->present++;
    return true;
}

void rank_table_copy_present(const struct rank_table *table, struct rank_table *copy)
{
    copy->ranks = table->present ? calloc((size_t)table->present, sizeof *copy->ranks) : NULL;
    for (int i = 0; copy->ranks && i < table->size; i++) {
        const struct job_rank *rank = &table->ranks[i];
        if (!rank->link)
            continue;

        struct job_rank *into = &copy->ranks[copy->size++];
        into->link = rank->link;
        into->hello = rank->hello;
        into->remote = rank->remote;
    }
    copy->present = copy->size;
}

/* Its reports stay, since slower ranks have yet to report the same steps. */
void rank_table_leave(struct rank_table *table, const struct link *link)
{
    struct job_rank *rank = rank_table_find(table, link);

    if (!rank)
        return;
    rank->link = NULL;
    table->present--;
}

struct job_rank *rank_table_find(const struct rank_table *table, const struct link *link)
{
    for (int i = 0; i < table->size; i++)
        if (table->ranks[i].link == link)
            return &table->ranks[i];
    return NULL;
}

void job_rank_add_report(struct job_rank *rank, struct step_report *report)
{
    if (rank->report_count == REPORTS_MAX)
        drop_first_report(rank);
    rank->reports[rank->report_count++] = *report;
    tally_add(&rank->ahead_s, greater(report->time_s - report->paused_s, 0));
}

bool rank_table_has_step(struct rank_table *table)
{
    long step = 0;

    for (int agreed = 0, i = 0; agreed < table->size; i = (i + 1) % table->size) {
        struct job_rank *rank = &table->ranks[i];
        while (rank->report_count && rank->reports[0].step < step)
            drop_first_report(rank);
        if (rank->report_count == 0)
            return false;
        agreed = rank->reports[0].step == step ? agreed + 1 : 1;
        step = rank->reports[0].step;
    }
    return table->size > 0;
}

void rank_table_drop_step(struct rank_table *table)
{
    for (int i = 0; i < table->size; i++) {
        drop_first_report(&table->ranks[i]);
        table->ranks[i].ahead_s = (struct tally){0};
    }
}

static const struct op_list *ops_of(const struct rank_table *table, int rank)
{
    return &table->ranks[rank].reports[0].ops;
}

enum shape rank_table_step_shape(const struct rank_table *table)
{
    bool trains = false, staged = false;
    int unmarked = 0;

    for (int i = 0; i < table->size; i++) {
        const struct op_list *list = ops_of(table, i);
        if (list->count == 0)
            return SHAPE_BROKEN;
        trains |= list->items[list->count - 1].op.pass != FORWARD;
        unmarked += list->items[0].op.pass == WHOLE_STEP;
        for (int k = 0; k < list->count; k++)
            staged |= list->items[k].op.stage > 0;
    }
    if (!trains || (staged && unmarked))
        return SHAPE_BROKEN;
    return staged ? SHAPE_PIPELINE : unmarked == table->size ? SHAPE_UNMARKED : SHAPE_LOOP;
}

void rank_table_flatten_step(struct rank_table *table)
{
    for (int i = 0; i < table->size; i++) {
        struct op_list *list = &table->ranks[i].reports[0].ops;

        list->items[0].op = (struct op){0, WHOLE_STEP, 0};
        list->items[0].load = (struct op_load){0};
        while (list->count > 1)
            list->items[0].time_s += list->items[--list->count].time_s;
    }
}

static bool runs_ops(const struct op_list *list, const struct op *ops, int count)
{
    for (int i = 0; i < count && list->count == count; i++)
        if (!op_equal(list->items[i].op, ops[i]))
            return false;
    return list->count == count;
}

bool rank_table_step_follows(const struct rank_table *table, const struct graph *graph)
{
    for (int i = 0; i < table->size; i++) {
        const int *first = &graph->first[table->ranks[i].role];
        if (!runs_ops(ops_of(table, i), graph->ops + first[0], first[1] - first[0]))
            return false;
    }
    return true;
}

/*
 * Frameworks lay their ranks out as a grid, so the nth ranks of all roles make one replica. With
 * no such grid there is no telling who works with whom, and all count as one.
 */
static void assign_replicas(struct rank_table *table, int roles)
{
    int assigned[STAGES_MAX] = {0};

    table->replicas = table->size / roles;
    for (int i = 0; i < table->size; i++)
        table->ranks[i].replica = assigned[table->ranks[i].role]++;
    for (int role = 0; role < roles; role++)
        if (assigned[role] * roles != table->size)
            table->replicas = 1;
    for (int i = 0; table->replicas == 1 && i < table->size; i++)
        table->ranks[i].replica = 0;
}

bool rank_table_build_graph(struct rank_table *table, struct arena *arena, struct graph *graph,
                            struct error *error)
{
    SCRATCH(scratch);
    size_t most_ops = 0;
    int ranks = 0;

    for (int i = 0; i < table->size; i++)
        most_ops += (size_t)ops_of(table, i)->count;
    struct op *ops = NEW(&scratch, struct op, most_ops);
    int *first = NEW(&scratch, int, table->size + 1);
    if (scratch.failed)
        return fail_memory(error);

    /* Roles are in the order of their first stages. Ranks that start alike are replicas. */
    for (int stage = 0; stage < STAGES_MAX; stage++)
        for (int i = 0, role = ranks; i < table->size; i++) {
            const struct op_list *list = ops_of(table, i);
            if (list->items[0].op.stage != stage)
                continue;
            table->ranks[i].role = role;
            if (role == ranks) {
                for (int k = 0; k < list->count; k++)
                    ops[first[role] + k] = list->items[k].op;
                first[++ranks] = first[role] + list->count;
            }
        }
    assign_replicas(table, max_int(ranks, 1));
    return graph_build(ops, first, ranks, arena, graph, error) &&
           (rank_table_step_follows(table, graph) ||
            fail(error, "ranks with the same stage run different passes"));
}

bool rank_table_step_paused(const struct rank_table *table)
{
    for (int i = 0; i < table->size; i++)
        if (table->ranks[i].reports[0].paused_s > 0)
            return true;
    return false;
}

bool rank_table_step_throttled(const struct rank_table *table)
{
    for (int i = 0; i < table->size; i++)
        if (table->ranks[i].reports[0].reasons & THROTTLE_POWER_CAP)
            return true;
    return false;
}

bool rank_table_shares_gpu(const struct rank_table *table, const struct job_rank *rank)
{
    for (const struct job_rank *other = table->ranks; other < rank; other++)
        if (*rank->hello.gpu.uuid && strcmp(other->hello.gpu.uuid, rank->hello.gpu.uuid) == 0)
            return true;
    return false;
}

/* Averages the times of the ranks that have one role in a replica, and adds up their energy. */
static struct rank_step read_role(const struct rank_table *table, const struct graph *graph,
                                  int replica, int role, struct step_parts parts, double *span_s)
{
    struct tally time_s = {0}, core_mhz = {0}, spans_s = {0};
    int first = graph->first[role], count = graph->first[role + 1] - first;
    double energy_j = 0;

    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        const struct step_report *report = &rank->reports[0];
        if (rank->role != role || rank->replica != replica)
            continue;
        tally_add(&time_s, report->time_s);
        tally_add(&spans_s, graph_is_loop(graph) ? report->time_s : report->span_s);
        tally_add(&core_mhz, report->core_mhz);
        energy_j += rank_table_shares_gpu(table, rank) ? 0 : report->energy_j;
        for (int i = 0, op = first; i < count; i++, op++) {
            const struct op_entry *entry = &report->ops.items[i];

            parts.op_s[op] += (entry->time_s - parts.op_s[op]) / (double)time_s.count;
            parts.start_s[op] = entry->start_s;
            if (parts.loads)
                parts.loads[op] = entry->load;
        }
    }
    *span_s = spans_s.mean;
    return (struct rank_step){time_s.mean, energy_j, tally_mean(&core_mhz)};
}

struct step rank_table_read_step(const struct rank_table *table, const struct graph *graph,
                                 int replica, struct step_parts parts)
{
    struct step step = {.index = table->ranks[0].reports[0].step,
                        .op_s = parts.op_s,
                        .start_s = parts.start_s,
                        .loads = parts.loads,
                        .ranks = parts.ranks};
    struct tally switch_s = {0};
    int seen = 0;

    for (int role = graph->ranks - 1; role >= 0; role--) {
        parts.ranks[role] = read_role(table, graph, replica, role, parts, &step.span_s);
        step.energy_j += parts.ranks[role].energy_j;
    }
    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        const struct step_report *report = &rank->reports[0];
        if (rank->replica != replica)
            continue;
        tally_add(&switch_s, report->switch_s);
        step.lag_s = greater(step.lag_s, report->lag_s);
        step.order = seen++ && step.order != report->order ? ORDER_MIXED : report->order;
    }
    step.switch_s = tally_mean(&switch_s);
    return step;
}

struct region_stats rank_table_read_region_stats(const struct rank_table *table)
{
    struct region_stats sum = {0};
    bool all_changed = true;

    for (int i = 0; i < table->size; i++) {
        const struct region_stats *region_stats = &table->ranks[i].reports[0].region_stats;

        sum.scheduled += region_stats->scheduled;
        sum.mismatched += region_stats->mismatched;
        sum.memory_switch_s = greater(sum.memory_switch_s, region_stats->memory_switch_s);
        all_changed &= region_stats->memory_switch_s > 0;
    }
    sum.memory_switch_s *= all_changed;
    return sum;
}
