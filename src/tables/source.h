/* All of a text file at once, decoded as in stream.h. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "tables/stream.h"

/* Refuses a file that is damaged, or larger than 1 GiB. */
bool source_read(const char *path, struct arena *arena, char **text, struct error *error);

/* The same for one that may have up to `most_mib`. */
bool source_read_small(const char *path, int most_mib, struct arena *arena, char **text,
                       struct error *error);

/* The rest of an open stream, which may have up to `most_mib`. */
bool source_drain(struct stream *stream, int most_mib, struct arena *arena, char **text,
                  struct error *error);

/* One more than there are line ends. */
size_t source_count_lines(const char *text);

/* Refuses a file's version if it is later than `known`. NAN passes, since it may have none. */
static inline bool version_check(double version, int known, struct error *error)
{
    return !(version > known) ||
           refuse(error, "version %g comes from a later Wattshed (this one reads up to %d)",
                  version, known);
}
