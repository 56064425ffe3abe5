/* A recording of turns, which is also what `control steer` is told. */
#include "fuzz/fuzz.h"
#include "policy/budget/steerer.h"
#include "policy/files/turn_file.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    static struct steerer steerer;
    const struct choices choices = {4, {1, 2, 4, 8}};
    struct warnings warnings = {0};
    struct turn_list turns;
    struct error error;

    if (!turns_read(path, LEVER_CONCURRENCY, &arena, &turns, &warnings, &error))
        return;
    fuzz_require(steerer_open(&steerer, &choices, (struct terms){500, 0.01, turns.count % 2 * 30},
                              NULL, &error));
    for (int i = 0; i < turns.count; i++) {
        steerer_report(&steerer, &turns.items[i], 500, &error);
        fuzz_require(steerer.setting >= 0 && steerer.setting < choices.count);
    }
}
