#include "analysis/compare/candidate.h"

#include "analysis/compare/spelling.h"
#include "base/text.h"

static bool is_plausible(double value)
{
    return value >= 1e-6 && value <= 1e15;
}

/* Every kind of white space becomes a blank. */
static char *printable_copy(const char *text, struct arena *arena)
{
    char *copy = NEW(arena, char, strlen(text) + 1);

    if (!copy)
        return NULL;
    for (char *end = copy; *text; text += max_int(text_space_length(text), 1))
        *end++ = (char)(text_space_length(text) ? ' ' : *text);
    text_make_printable(copy);
    return copy;
}

static struct trait trait_of_count(int count, struct arena *arena)
{
    char digits[16];

    text_format(digits, sizeof digits, "%.0d", count);
    return (struct trait){count, "", printable_copy(digits, arena)};
}

bool candidates_add(struct candidates *list, const struct description *run, struct arena *arena,
                    struct error *error)
{
    if (!is_plausible(run->tokens_per_s) || !is_plausible(run->power_w))
        return refuse(error, "%s: %g tokens/s at %g W cannot be right", run->source,
                      run->tokens_per_s, run->power_w);
    struct candidate *items =
        arena_grow(arena, list->items, list->count, &list->capacity, sizeof *items);

    if (!items)
        return fail_memory(error);
    list->items = items;

    const char *source = printable_copy(run->source, arena);
    const char *name = printable_copy(run->name, arena);
    const char *architecture = printable_copy(run->architecture, arena);
    const char *written_precision = printable_copy(run->precision, arena);
    const char *gpu = printable_copy(run->gpu, arena);
    if (arena->failed)
        return fail_memory(error);

    struct trait precision = spell_precision(written_precision, name, arena);
    list->items[list->count++] = (struct candidate){
        .name = *name ? name : source,
        .source = source,
        .traits[BASIS] = {run->simulated, "", run->simulated ? "simulated" : "measured"},
        .traits[MODEL] = spell_model(name, precision, arena),
        .traits[ARCHITECTURE] = spell_architecture(architecture, arena),
        .traits[PRECISION] = precision,
        .traits[GPU] = spell_gpu(gpu, arena),
        .traits[GPUS] = trait_of_count(run->gpus, arena),
        .traits[BATCH] = trait_of_count(run->batch, arena),
        .tokens_per_s = run->tokens_per_s,
        .power_w = run->power_w,
        .loss = run->loss,
        .score = run->score,
    };
    return !arena->failed || fail_memory(error);
}

int candidate_order(const struct candidate *a, const struct candidate *b, unsigned traits)
{
    int order = 0;

    for (int i = 0; !order && i < TRAITS; i++)
        if (traits & TRAIT(i)) {
            order = COMPARE(a->traits[i].number, b->traits[i].number);
            order = order ? order : strcmp(a->traits[i].key, b->traits[i].key);
        }
    return order;
}
