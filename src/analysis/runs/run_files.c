#include "analysis/runs/run_files.h"

#include <string.h>

#include "base/file.h"
#include "tables/json_fields.h"
#include "tables/source.h"
#include "tables/version.h"

enum { OBJECT_MAX_MIB = 16 };

bool run_is_simulated(const json_t *object)
{
    return strcmp(text_at(object, "basis"), "simulated") == 0;
}

/* Simulated figures must never pass for measured ones, so a basis is not guessed. */
static bool check_object(const json_t *object, int known, struct error *error)
{
    const char *basis = text_at(object, "basis");

    if (!(number_at(object, "version") >= 1))
        return refuse(error, "lacks a run's version");
    return version_check(number_at(object, "version"), known, error) &&
           (run_is_simulated(object) || strcmp(basis, "measured") == 0 ||
            refuse(error, "its basis \"%.60s\" is neither measured nor simulated", basis));
}

bool run_load(const char *folder, const char *name, int known, json_t **object, struct error *error)
{
    SCRATCH(scratch);
    struct path path;
    json_error_t fault;
    char *text;

    *object = NULL;
    if (!path_join(&path, folder, name, error) ||
        !source_read_small(path.text, OBJECT_MAX_MIB, &scratch, &text, error))
        return false;
    *object = json_loads(text, JSON_DECODE_INT_AS_REAL, &fault);
    if (!*object)
        return refuse(error, "%s:%d: %s", path.text, fault.line, fault.text);
    if (check_object(*object, known, error))
        return true;
    error_prefix(error, "%s", path.text);
    return false;
}

bool run_check_version(const char *folder, struct error *error)
{
    json_t *run = NULL;
    bool ok = !folder_has(folder, RUN_FILE) || run_load(folder, RUN_FILE, RUN_VERSION, &run, error);

    json_decref(run);
    return ok;
}
