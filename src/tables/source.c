#include "tables/source.h"

#include <stdio.h>
#include <stdlib.h>

static bool copy_rest(struct stream *stream, int most_mib, FILE *copy, struct error *error)
{
    while (stream->at < stream->end || !stream->ended) {
        fwrite(stream->at, 1, (size_t)(stream->end - stream->at), copy);
        stream->at = stream->end;
        if (ftell(copy) > (long)most_mib << 20)
            return refuse(error, "%s: is larger than %d MiB", stream->path, most_mib);
        if (!stream_fill(stream, error))
            return false;
    }
    if (stream->flaw)
        return refuse(error, "%s: %s", stream->path, stream->flaw);
    return (fflush(copy) == 0 && !ferror(copy)) || fail_memory(error);
}

bool source_drain(struct stream *stream, int most_mib, struct arena *arena, char **text,
                  struct error *error)
{
    char *bytes = NULL;
    size_t size;
    FILE *copy = open_memstream(&bytes, &size);

    if (!copy)
        return fail_memory(error);
    bool ok = copy_rest(stream, most_mib, copy, error) &&
              ((*text = CLONE(arena, bytes, size + 1)) || fail_memory(error));
    fclose(copy);
    free(bytes);
    return ok;
}

bool source_read_small(const char *path, int most_mib, struct arena *arena, char **text,
                       struct error *error)
{
    struct stream stream;
    bool ok =
        stream_open(&stream, path, error) && source_drain(&stream, most_mib, arena, text, error);

    stream_close(&stream);
    return ok;
}

bool source_read(const char *path, struct arena *arena, char **text, struct error *error)
{
    return source_read_small(path, 1024, arena, text, error);
}

size_t source_count_lines(const char *text)
{
    size_t lines = 1;

    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}
