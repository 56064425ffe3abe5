/*
 * What a client asks of the daemon: lease {gpu}, then clock {core_mhz}, memory {memory_mhz} or
 * limit {limit_w}. Each is answered with done or trouble.
 */
#pragma once

#include "steer/reins.h"
#include "wire/message.h"

enum { DAEMON_MESSAGE_LIMIT = 4096 };

json_t *message_lease(const char *uuid);
const char *read_lease(const json_t *message);

/* The done that answers a lease. What it does not say is read as 0. */
json_t *message_granted(struct leeway leeway);
struct leeway read_granted(const json_t *message);

json_t *message_limit(int limit_w); /* 0 restores the one that was found */
int read_limit(const json_t *message);

json_t *message_clock(int core_mhz); /* 0 unlocks */
int read_clock(const json_t *message);

json_t *message_memory(int memory_mhz); /* 0 unlocks */
int read_memory(const json_t *message);
