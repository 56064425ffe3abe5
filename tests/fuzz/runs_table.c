/* Whatever table of runs is read must compare, and report in every form. */
#include <math.h>

#include "fuzz/report.h"
#include "report/comparison_report.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct run_results runs = {0};
    struct comparison comparison;
    struct error error;

    if (!run_results_read(path, &arena, &runs, &warnings, &error))
        return;
    fuzz_require(comparison_make(&runs, (struct constraints){1000, NAN, 0.01, NAN},
                                 (struct tariff){0.1, 400}, &arena, &comparison, &warnings,
                                 &error));

    json_t *result = json_of_comparison(&comparison);
    fuzz_require(result);
    json_decref(result);

    DOCUMENT(document, NOWHERE, &warnings);
    describe_comparison(&document, &comparison);
    fuzz_render(&document);
}
