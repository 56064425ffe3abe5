#include "gpu/launch_log.h"

#include "base/library.h"

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

struct launch_log *launch_log_find(struct error *error)
{
    const char *path = library_name(ENV_INJECTION, NULL);
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;
    struct launch_log *log = library ? dlsym(library, NAME_OF(LAUNCH_LOG)) : NULL;

    if (library)
        dlclose(library);
    if (log && log->ask)
        return log;
    error_set(error, false, "the CUDA driver has not loaded this version's kernel tracer");
    return NULL;
}

/* A launch counts as lost well before its slot is used again, so none is read as it changes. */
const struct launch *launch_range_take(const struct launch_log *log, struct launch_range *range,
                                       bool *lost)
{
    *lost = log->launched - range->first > LAUNCH_SLOTS / 2;
    while (!*lost && range->first < range->end) {
        const struct launch *launch = &log->launches[range->first++ % LAUNCH_SLOTS];

        if (launch->context == range->context && launch->stream == range->stream)
            return launch;
    }
    return NULL;
}
