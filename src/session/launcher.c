#include "session/launcher.h"

#include "base/environment.h"

/* The variables that give a task's number, and how many there are. */
struct numbering {
    const char *number, *count;
};

static const struct numbering in_job[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static const struct numbering on_node[] = {
    {"LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
};

static struct task find_task(const struct numbering *numberings, int count)
{
    for (int i = 0; i < count; i++)
        if (environment(numberings[i].number) && environment_number(numberings[i].count) > 1)
            return (struct task){environment_number(numberings[i].number),
                                 environment_number(numberings[i].count)};
    return (struct task){0, 1};
}

struct task launcher_task(void)
{
    return find_task(in_job, COUNT_OF(in_job));
}

bool launcher_is_first(void)
{
    for (int i = 0; i < COUNT_OF(in_job); i++)
        if (environment_number(in_job[i].number) > 0)
            return false;
    return environment_number("PMIX_RANK") <= 0 && environment_number("NODE_RANK") <= 0;
}

/* Of "--nnodes 2", "--nnodes=2" or "--nnodes 1:2", if the words start so; else 0. */
static long count_nodes(char **words, const char *option)
{
    if (!text_starts_with(*words, option))
        return 0;

    const char *rest = *words + strlen(option);
    const char *value = *rest == '=' ? rest + 1 : *rest ? NULL : words[1];
    if (!value)
        return 0;
    return strtol(strchr(value, ':') ? strchr(value, ':') + 1 : value, NULL, 10);
}

long launcher_count_runs(char **command)
{
    static const char *const options[] = {"--nnodes", "--num_machines"};
    long runs = launcher_task().count;

    for (; *command; command++)
        for (int i = 0; i < COUNT_OF(options); i++)
            if (count_nodes(command, options[i]) > runs)
                runs = count_nodes(command, options[i]);
    return runs;
}

void launcher_keep_own_gpus(struct visible_gpus *visible_gpus)
{
    struct task task = find_task(on_node, COUNT_OF(on_node));
    bool bound = environment("SLURM_GPUS_PER_TASK") || environment("SLURM_GPU_BIND");
    int kept = 0;

    if ((bound && !environment("LOCAL_RANK")) || visible_gpus->count < task.count ||
        task.number < 0 || task.number >= task.count)
        return;
    for (int i = 0; i < visible_gpus->count; i++)
        if (i % task.count == task.number)
            memmove(visible_gpus->names[kept++], visible_gpus->names[i], GPU_TEXT_SIZE);
    visible_gpus->count = kept;
}
