#include "policy/files/kernel_profile_files.h"

#include <ctype.h>

#include "base/file.h"
#include "plan/files/kernel_files.h"

enum { NAME_SHOWN_MAX = 200 };

/*
 * As in "B2.17 gemm": the pass, the stage and the kind's number tell it from others of its name.
 * They also keep a spreadsheet from taking it for a formula.
 */
static void print_name(FILE *file, const struct pass_model *model, int kind)
{
    const char *name = model->kinds[kind].name;

    fprintf(file, "%c%d.%d ", PASS_LETTERS[model->op.pass], model->op.stage, kind);
    for (int i = 0; name[i] && i < NAME_SHOWN_MAX; i++)
        fputc(isalnum((unsigned char)name[i]) ? name[i] : '_', file);
}

static void print_row(FILE *file, const struct pass_model *model, int kind, int core_mhz,
                      int memory)
{
    struct cost cost = pass_model_cost(model, kind, core_mhz, memory);

    print_name(file, model, kind);
    fprintf(file, ",%d,%d,%.6g,%.6g,%d\n", core_mhz, max_int(model->memory_mhz[memory], 1),
            cost.time_s, cost.energy_j, KERNEL_TABLE_VERSION);
}

bool schedule_set_write_table(const char *path, const struct schedule_set *set, struct error *error)
{
    struct outfile outfile;

    if (!outfile_open(&outfile, path, error))
        return false;
    fputs("kernel,core_mhz,memory_mhz,time,energy,version\n", outfile.file);
    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;

        for (int kind = 0; kind < model->kind_count; kind++) {
            for (int probe = TOP_PROBE; probe < CORE_PROBES; probe++)
                print_row(outfile.file, model, kind, model->core_mhz[probe], 0);
            for (int memory = 1; memory < model->memories; memory++)
                print_row(outfile.file, model, kind, model->core_mhz[TOP_PROBE], memory);
        }
    }
    return outfile_commit(&outfile, error);
}

bool schedule_set_write_sequence(const char *path, const struct schedule_set *set,
                                 struct error *error)
{
    struct outfile outfile;

    if (!outfile_open(&outfile, path, error))
        return false;
    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;

        if (model->count)
            fprintf(outfile.file, "[%s %d]\n", pass_names[model->op.pass], model->op.stage);
        for (int launch = 0; launch < model->count; launch++) {
            print_name(outfile.file, model, model->launches[launch]);
            fputc('\n', outfile.file);
        }
    }
    return outfile_commit(&outfile, error);
}
