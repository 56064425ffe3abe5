/* Memory that a session and its ranks share, through a file beside the session's socket. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A file that this `creates` is zeroed. Returns NULL if it cannot be mapped. */
void *shared_file_map(const char *socket, const char *suffix, size_t size, bool creates);

/* `memory` may be NULL. */
void shared_file_unmap(void *memory, size_t size);
