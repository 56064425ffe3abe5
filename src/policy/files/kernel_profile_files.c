#include "policy/files/kernel_profile_files.h"

#include <ctype.h>

#include "base/file.h"
#include "plan/files/kernel_files.h"

enum { NAME_SHOWN_MAX = 200 };

/*
 * As in "B2.17 gemm": the pass, the stage and the kind's number tell it from others of its name.
 * They also keep a spreadsheet from taking it for a formula.
 */
static void print_name(FILE *file, const struct costing *costing, int kind)
{
    const char *name = costing->kinds[kind].name;

    fprintf(file, "%c%d.%d ", PASS_LETTERS[costing->op.pass], costing->op.stage, kind);
    for (int i = 0; name[i] && i < NAME_SHOWN_MAX; i++)
        fputc(isalnum((unsigned char)name[i]) ? name[i] : '_', file);
}

static void print_row(FILE *file, const struct costing *costing, int kind, int core_mhz, int memory)
{
    struct cost cost = costing_at(costing, kind, core_mhz, memory);

    print_name(file, costing, kind);
    fprintf(file, ",%d,%d,%.6g,%.6g,%d\n", core_mhz, max_int(costing->memory_mhz[memory], 1),
            cost.time_s, cost.energy_j, KERNEL_TABLE_VERSION);
}

bool book_write_table(const char *path, const struct book *book, struct error *error)
{
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    fputs("kernel,core_mhz,memory_mhz,time,energy,version\n", draft.file);
    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;

        for (int kind = 0; kind < costing->kind_count; kind++) {
            for (int leg = TOP_LEG; leg < CORE_LEGS; leg++)
                print_row(draft.file, costing, kind, costing->core_mhz[leg], 0);
            for (int memory = 1; memory < costing->memories; memory++)
                print_row(draft.file, costing, kind, costing->core_mhz[TOP_LEG], memory);
        }
    }
    return draft_commit(&draft, error);
}

bool book_write_sequence(const char *path, const struct book *book, struct error *error)
{
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;

        if (costing->count)
            fprintf(draft.file, "[%s %d]\n", pass_names[costing->op.pass], costing->op.stage);
        for (int launch = 0; launch < costing->count; launch++) {
            print_name(draft.file, costing, costing->launches[launch]);
            fputc('\n', draft.file);
        }
    }
    return draft_commit(&draft, error);
}
