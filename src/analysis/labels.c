#include "analysis/labels.h"

#include "base/text.h"

char *printable_copy(const char *text, struct arena *arena)
{
    char *copy = NEW(arena, char, strlen(text) + 1);

    if (!copy)
        return NULL;
    for (char *end = copy; *text; text += max_int(text_space_length(text), 1))
        *end++ = (char)(text_space_length(text) ? ' ' : *text);
    text_make_printable(copy);
    return copy;
}

void labels_add(struct labels *labels, const char *key, const char *value, struct arena *arena)
{
    int count = labels->count, capacity = labels->capacity;
    const char **keys = arena_grow(arena, labels->keys, count, &capacity, sizeof *keys);
    const char **values =
        arena_grow(arena, labels->values, count, &labels->capacity, sizeof *values);

    key = printable_copy(key, arena);
    value = printable_copy(value, arena);
    if (arena->failed)
        return;
    keys[count] = key;
    values[count] = value;
    *labels = (struct labels){count + 1, capacity, keys, values};
}

const char *labels_take(struct labels *labels, const char *key)
{
    for (int i = 0; i < labels->count; i++)
        if (labels->keys[i] && strcmp(labels->keys[i], key) == 0) {
            labels->keys[i] = NULL;
            return labels->values[i];
        }
    return "";
}

const char **labels_name_other_columns(const struct table *table, struct arena *arena)
{
    const char **keys = NEW(arena, const char *, table->width);

    for (int i = 0; keys && i < table->width; i++) {
        const char *heading = table->headings[i];
        char numbered[MESSAGE_SIZE];
        bool needs_number = !*heading;

        for (int earlier = 0; earlier < i; earlier++)
            needs_number |= names_match(table->headings[earlier], heading);
        text_format(numbered, sizeof numbered, "%.400s %d", *heading ? heading : "unnamed", i + 1);
        keys[i] = printable_copy(needs_number ? numbered : heading, arena);
    }
    if (!keys || arena->failed)
        return NULL;
    for (int i = 0; i < table->columns; i++)
        if (table->has[i])
            keys[table->position[i]] = NULL;
    return keys;
}
