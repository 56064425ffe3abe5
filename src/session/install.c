#include "session/install.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "base/environment.h"

bool installed_path(const char *name, struct path *path, struct error *error)
{
    struct path program, joined;

    if (!realpath("/proc/self/exe", program.text))
        return fail(error, "cannot find this program's folder: %s", strerror(errno));
    return path_join(&joined, dirname(program.text), name, error) &&
           (realpath(joined.text, path->text) ||
            fail(error, "Wattshed is not installed whole: %s is missing", joined.text));
}

bool prepend_to_variable(const char *variable, const char *folder, struct error *error)
{
    const char *old = environment(variable);
    char *value;

    if (strchr(folder, ':'))
        return fail(error, "%s cannot go in %s, because of its colon", folder, variable);
    if (asprintf(&value, "%s%s%s", folder, old ? ":" : "", old ? old : "") < 0)
        return fail_memory(error);
    bool set = setenv(variable, value, 1) == 0;
    free(value);
    return set || fail_memory(error);
}
