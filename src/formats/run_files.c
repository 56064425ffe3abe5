#include "formats/run_files.h"

#include <string.h>

#include "base/file.h"
#include "formats/json_fields.h"
#include "formats/version.h"

bool run_read_cover(const char *folder, struct run_cover *cover, struct error *error)
{
    struct path path;

    if (!path_join(&path, folder, RUN_FILE, error))
        return false;
    json_t *file = json_load_file(path.text, 0, NULL);
    *cover = (struct run_cover){number_at(file, "version"),
                                strcmp(text_at(file, "basis"), "simulated") == 0};
    json_decref(file);

    if (version_check(cover->version, RUN_VERSION, error))
        return true;
    error_prefix(error, "%s", folder);
    return false;
}

bool run_check_version(const char *folder, struct error *error)
{
    struct run_cover cover;

    return run_read_cover(folder, &cover, error);
}
