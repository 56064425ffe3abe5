#include "sim/ptx.h"

#include <stdlib.h>

#include "base/text.h"

#define ENTRY ".entry "

static int count_before(const char *text, const char *end, const char *word)
{
    int count = 0;

    for (; (text = strstr(text, word)) && text < end; text++)
        count++;
    return count;
}

struct CUmod_st *ptx_read(const char *text)
{
    const char *entry = strstr(text, ENTRY);
    struct CUmod_st *module = entry ? calloc(1, sizeof *module) : NULL;

    while (module && entry && module->count < PTX_FUNCTIONS_MAX) {
        struct CUfunc_st *function = &module->functions[module->count++];
        const char *name = entry + strlen(ENTRY);

        entry = strstr(name, ENTRY);
        const char *end = entry ? entry : name + strlen(name);
        text_format(function->name, sizeof function->name, "%.*s", (int)strcspn(name, "( \n"),
                    name);
        function->flops = 2 * count_before(name, end, "fma.");
        function->bytes = 16 * count_before(name, end, "ld.global.v4.");
    }
    return module;
}
