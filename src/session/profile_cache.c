#include "session/profile_cache.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "plan/files/profile_file.h"

bool cache_name(const char *folder, const struct rank_table *rank_table, const struct graph *graph,
                struct path *path, struct error *error)
{
    uint64_t key =
        text_hash(TEXT_HASH_START, graph->ops, (size_t)graph->count * sizeof *graph->ops);
    char name[32];

    for (const struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++) {
        const struct hello *hello = &member->hello;
        key = text_hash(key, &member->role, sizeof member->role);
        key = text_hash(key, hello->gpu.name, strlen(hello->gpu.name));
        key = text_hash(key, &hello->gpu.limit_w, sizeof hello->gpu.limit_w);
        key = text_hash(key, &hello->workload, sizeof hello->workload);
    }
    text_format(name, sizeof name, "%016" PRIx64 ".csv", key);
    return path_join(path, folder, name, error);
}

const struct profile *cache_load(const struct path *path, struct arena *arena)
{
    struct profile *profile = NEW(arena, struct profile, 1);
    struct error unused;

    return profile && profile_read(path->text, arena, profile, &unused) ? profile : NULL;
}

bool cache_store(const char *folder, const struct path *path, const struct profile *profile,
                 struct error *error)
{
    return folder_make(folder, 0700, error) && profile_write(path->text, profile, error);
}
