/*
 * The clients that hold no lease. One thread admits them, answers what needs no GPU, and passes the
 * rest on. It never calls the driver.
 */
#pragma once

#include "daemon/gpu_state.h"

enum { CLIENTS_MAX = 512, QUOTAS_MAX = 256 };

enum refusal { NOT_SERVED, TOO_MANY_CONNECTIONS, TOO_MANY_CALLS, REFUSALS };

/* Start with the first four fields. */
struct lobby {
    const struct daemon_context *daemon_context;
    const char *fault; /* if set, why nobody can be served */
    struct gpu_state *gpu_states;
    int gpu_state_count;

    struct client clients[CLIENTS_MAX];
    struct user_quota {
        uid_t user;
        struct quota quota;
    } quotas[QUOTAS_MAX];
    atomic_long refusals[REFUSALS];
    atomic_bool connected; /* to the broker of the node's site */
};

/* Takes over a new connection. */
void lobby_admit(struct lobby *lobby, int descriptor, double now_s);

/* Serves a client that is in the lobby, as far as it can be now. */
void lobby_attend(struct lobby *lobby, struct client *client, double now_s);

/* Hangs up on all who are there. */
void lobby_clear(struct lobby *lobby);

/* Any thread may ask this. */
int lobby_count_connections(const struct lobby *lobby);
