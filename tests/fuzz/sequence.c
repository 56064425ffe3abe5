/* A list of launches, with or without passes. */
#include "fuzz/fuzz.h"
#include "plan/files/kernel_files.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    static const char *const names[] = {"gemm", "copy", "norm<float, 2>"};
    struct cost costs[] = {{1, 1}, {1, 1}, {1, 1}};
    struct kernel_catalogue catalogue = {
        "table", {COUNT_OF(names), 1, &(struct clock_pair){1, 1}, costs}, {0}};
    struct warnings warnings = {0};
    struct pass_marks passes;
    struct sequence sequence;
    struct error error;

    for (int i = 0; i < COUNT_OF(names); i++)
        names_add(&catalogue.names, names[i]);
    if (sequence_read(path, &catalogue, &arena, &sequence, &passes, &warnings, &error)) {
        for (int i = 0; i < passes.count; i++)
            fuzz_require(passes.ends[i] > (i ? passes.ends[i - 1] : 0));
        fuzz_require(passes.ends[passes.count - 1] == sequence.count);
    }
    names_free(&catalogue.names);
}
