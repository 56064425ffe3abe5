#include "daemon/client/stale_leases.h"

#include <glob.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/environment.h"
#include "base/phrase.h"

void read_boot_id(char id[static BOOT_ID_SIZE])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (!file || fscanf(file, "%36[0-9a-f-]", id) != 1)
        *id = '\0';
    if (file)
        fclose(file);
}

/* Free the result with globfree(). */
static glob_t find_runtime_files(const char *pattern)
{
    glob_t found = {0};
    struct error unused;
    struct path path;

    if (path_join(&path, runtime_folder(), pattern, &unused))
        glob(path.text, GLOB_NOESCAPE, NULL, &found);
    return found;
}

static bool is_any_daemon_running(void)
{
    glob_t sockets = find_runtime_files("*.sock");
    bool running = false;

    for (size_t i = 0; i < sockets.gl_pathc && !running; i++)
        running = is_served(sockets.gl_pathv[i]);
    globfree(&sockets);
    return running;
}

/* An entry that cannot be read may be. */
static bool is_of_this_boot(const char *path)
{
    json_auto_t *entry = json_load_file(path, 0, NULL);
    const char *its_id = json_string_value(json_object_get(entry, "boot_id"));
    char id[BOOT_ID_SIZE];

    read_boot_id(id);
    return !its_id || !*its_id || !*id || strcmp(its_id, id) == 0;
}

bool is_served(const char *socket_path)
{
    struct error unused;
    int descriptor = socket_connect(socket_path, &unused);

    return descriptor >= 0 && close(descriptor) == 0;
}

/* Any daemon restores a dead one's GPUs within a second, so none is stale while one is running. */
int count_stale_leases(struct error *report)
{
    glob_t entries = find_runtime_files(JOURNAL_FOLDER "/*" ENTRY_SUFFIX);
    bool orphaned = entries.gl_pathc && !is_any_daemon_running();
    const char *first = "";
    int count = 0;

    for (size_t i = 0; orphaned && i < entries.gl_pathc; i++)
        if (is_of_this_boot(entries.gl_pathv[i]) && count++ == 0)
            first = strrchr(entries.gl_pathv[i], '/') + 1;
    if (count)
        error_set(report, false,
                  "a wattshedd died during a lease, so %.*s%s may still be locked or limited, as "
                  "%s/" JOURNAL_FOLDER " shows (run sudo wattshed reset)",
                  (int)strcspn(first, "."), first,
                  count > 1 ? phrase_format(" and %d more", count - 1).text : "", runtime_folder());
    globfree(&entries);
    return count;
}
