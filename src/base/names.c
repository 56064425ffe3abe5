#include "base/names.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"

static int *find_slot(const struct names *names, const char *name)
{
    uint64_t mask = 2 * (uint64_t)names->capacity - 1;

    for (uint64_t at = text_hash(TEXT_HASH_START, name, strlen(name));; at++) {
        int *slot = &names->slots[at & mask];
        if (*slot == 0 || strcmp(names->items[*slot - 1], name) == 0)
            return slot;
    }
}

static bool grow(struct names *names)
{
    int capacity = max_int(2 * names->capacity, 16);
    char **items = reallocarray(names->items, (size_t)capacity, sizeof *items);
    int *slots = calloc(2 * (size_t)capacity, sizeof *slots);

    names->items = items ? items : names->items;
    if (!items || !slots) {
        free(slots);
        return false;
    }
    free(names->slots);
    names->slots = slots;
    names->capacity = capacity;
    for (int i = 0; i < names->count; i++)
        *find_slot(names, items[i]) = i + 1;
    return true;
}

int names_add(struct names *names, const char *name)
{
    if (names->count == names->capacity && !grow(names))
        return -1;
    int *slot = find_slot(names, name);
    if (*slot)
        return *slot - 1;

    char *copy = strndup(name, NAME_MAX_BYTES);
    if (!copy)
        return -1;
    text_make_printable(copy);
    slot = find_slot(names, copy);
    if (*slot) {
        free(copy);
    } else {
        names->items[names->count++] = copy;
        *slot = names->count;
    }
    return *slot - 1;
}

int names_find(const struct names *names, const char *name)
{
    return names->count ? *find_slot(names, name) - 1 : -1;
}

void names_free(struct names *names)
{
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    free(names->slots);
    *names = (struct names){0};
}

const char *name_skip_joiners(const char *text)
{
    while (*text == '_' || *text == '-' || *text == '.' || text_space_length(text))
        text += max_int(text_space_length(text), 1);
    return text;
}

const char *name_skip(const char *text, const char *name, size_t length)
{
    for (const char *end = name + length; (name = name_skip_joiners(name)) < end; name++, text++) {
        text = name_skip_joiners(text);
        if (tolower((unsigned char)*text) != tolower((unsigned char)*name))
            return NULL;
    }
    return text;
}

bool names_match(const char *a, const char *b)
{
    const char *rest = name_skip(a, b, strlen(b));

    return rest && !*name_skip_joiners(rest);
}
