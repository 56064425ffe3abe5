#include "session/lease_group.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"

#define UNWATCHED_S 1

void lease_group_add(struct lease_group *group, struct link daemon, const char *uuid, double now_s)
{
    pthread_mutex_lock(&group->mutex);
    struct lease_client *client = &group->clients[group->count++];

    *client = (struct lease_client){.daemon = daemon, .needs_no_clock = true};
    *group->failure.text = '\0';
    lease_client_claim(client, group->name, &(struct job_claims){0});
    lease_client_request_lease(client, uuid, now_s);
    pthread_mutex_unlock(&group->mutex);
}

void lease_group_add_dry(struct lease_group *group, const char *uuid, struct setting_range range)
{
    struct lease_client *client = &group->clients[group->count++];

    *client = (struct lease_client){.leased = true, .setting_range = range};
    TEXT_COPY(client->uuid, uuid);
}

/* An empty value restores the setting. */
static void write_request(struct lease_group *group, const char *uuid, const char *setting,
                          int wanted, int *asked)
{
    if (wanted == *asked)
        return;
    fprintf(group->dry_run, "%.4f,%s,%s,%.0d\n", group->now_s + group->epoch_s, uuid, setting,
            wanted);
    fflush(group->dry_run);
    group->requests++;
    *asked = wanted;
}

static void write_requests(struct lease_group *group, struct lease_client *client)
{
    write_request(group, client->uuid, "limit_w", client->wanted_w, &client->asked_w);
    write_request(group, client->uuid, "core_mhz", client->wanted_mhz, &client->asked_mhz);
    write_request(group, client->uuid, "memory_mhz", client->wanted_memory_mhz,
                  &client->asked_memory_mhz);
}

/* The lower of two clocks or limits, of which 0 means none. */
static int lower_setting(int a, int b)
{
    return a && b ? min_int(a, b) : max_int(a, b);
}

/* A rank that has fallen silent loses its clocks, as it would lose a lease of its own. */
static void choose_settings(const struct lease_group *group, struct lease_client *client)
{
    struct rank_request rank = group->ranks[client - group->clients];
    struct gpu_settings settings = group->settings;
    double silence_s = client->terms.silence_s;

    if (silence_s > 0 && group->now_s - rank.asked_s > silence_s)
        rank = (struct rank_request){0};
    settings.limit_w = lower_setting(settings.limit_w, group->ramp.each_w[client - group->clients]);
    if (group->now_s - group->set_s > UNWATCHED_S) {
        settings.limit_w = lower_setting(settings.limit_w, group->ramp.safe_w);
        settings.limit_w = lower_setting(settings.limit_w, group->fallback.limit_w);
        settings.core_mhz = lower_setting(settings.core_mhz, group->fallback.core_mhz);
    }
    client->wanted_w = settings.limit_w;
    client->wanted_mhz = lower_setting(settings.core_mhz, rank.core_mhz);
    client->wanted_memory_mhz = rank.memory_mhz;
}

static bool check_lease(const struct lease_client *client, struct error *error)
{
    return !client->leased || client->setting_range.top_mhz ||
           fail(error, "wattshedd does not say what the GPUs allow (update it)");
}

static void release_leases(struct lease_group *group)
{
    for (int i = 0; i < group->count; i++)
        lease_client_release(&group->clients[i]);
    group->count = 0;
}

static void poll_leases(struct lease_group *group, double now_s)
{
    group->now_s = now_s;
    for (int gpu = 0; gpu < group->count; gpu++) {
        struct lease_client *client = &group->clients[gpu];
        struct error error;

        choose_settings(group, client);
        if (group->patient)
            client->asked_s = client->left_s = now_s;
        if (group->dry_run) {
            write_requests(group, client);
        } else if (!lease_client_poll(client, now_s, &error) || !check_lease(client, &error)) {
            group->failure = error;
            lease_client_release(client);
        }
        if (client->setting_range.found_limit_w)
            group->found_limits_w[gpu] = client->setting_range.found_limit_w;
    }
}

/*
 * Adds a leased GPU to the clocks that all allow, and the limits of those that take one. A GPU that
 * was found with a lower limit than the others keeps it: the daemon sees to that.
 */
static void add_range(struct lease_state *state, const struct lease_client *client, int found_w)
{
    struct setting_range *all = &state->range, one = client->setting_range;

    all->least_limit_w = max_int(all->least_limit_w, one.least_limit_w);
    all->found_limit_w = max_int(all->found_limit_w, one.found_limit_w);
    if (!one.found_limit_w)
        state->unlimited_w = max_int(state->unlimited_w, found_w ? found_w : INT_MAX);
    all->low_mhz = max_int(all->low_mhz, one.low_mhz);
    all->top_mhz = lower_setting(all->top_mhz, one.top_mhz);
}

static double find_grant_w(const struct lease_group *group)
{
    double sum_w = 0;
    bool lowered = false;

    for (int i = 0; i < group->count; i++) {
        struct power_cap power_cap = group->clients[i].power_cap;
        if (!power_cap.limit_w)
            return INFINITY;
        sum_w += power_cap.limit_w;
        lowered |= power_cap.limit_w < power_cap.top_w;
    }
    return lowered ? sum_w : INFINITY;
}

struct lease_state lease_group_set(struct lease_group *group, struct gpu_settings settings,
                                   struct gpu_settings fallback, double now_s,
                                   struct warnings *warnings)
{
    pthread_mutex_lock(&group->mutex);
    group->settings = settings;
    group->fallback = fallback;
    group->set_s = now_s;
    poll_leases(group, now_s);

    struct lease_state state = {group->count, .grant_w = find_grant_w(group)};
    for (int i = 0; i < group->count; i++) {
        const struct lease_client *client = &group->clients[i];

        if (client->leased)
            add_range(&state, client, group->found_limits_w[i]);
        state.lost |= !client->leased && !client->daemon.self;
        state.serves_ranks |= group->ranks[i].link != NULL;
        state.stuck |= client->has_limited && *client->limit_trouble.text;
        state.saving |= group->ranks[i].core_mhz > 0;
        state.away |= !client->leased;
        if (*client->limit_trouble.text)
            warn(warnings, "a power limit cannot be changed: %s", client->limit_trouble.text);
        state.locked_by_hand |= *client->clock_trouble.text != '\0';
        if (*client->clock_trouble.text)
            warn(warnings, "a clock is left alone: %s", client->clock_trouble.text);
        if (client->away)
            warn(warnings, LEFT_ALONE " until there is a new lease: %s", client->absence.text);
    }
    if (state.lost)
        warn(warnings, "%s: %s", leases_control_gpus(&state) ? "a GPU is left alone" : LEFT_ALONE,
             group->failure.text);
    pthread_mutex_unlock(&group->mutex);
    return state;
}

void lease_group_set_ramp(struct lease_group *group, const struct ramp_limits *limits)
{
    pthread_mutex_lock(&group->mutex);
    group->ramp = *limits;
    pthread_mutex_unlock(&group->mutex);
}

static int find_rank(const struct lease_group *group, const struct link *link)
{
    for (int gpu = 0; gpu < VISIBLE_GPUS_MAX; gpu++)
        if (group->ranks[gpu].link == link)
            return gpu;
    return -1;
}

/* Why a GPU has no lease. A rank may ask again if the session is waiting for a new one. */
static json_t *explain_no_lease(const struct lease_group *group, int gpu)
{
    if (gpu < group->count && group->clients[gpu].daemon.self)
        return message_lease_ended(group->clients[gpu].absence.text, true);
    return message_lease_ended(*group->failure.text ? group->failure.text
                                                    : "the rank's GPU is not one of this run's",
                               false);
}

static json_t *answer_lease(struct lease_group *group, struct link *link, const char *uuid)
{
    int gpu = 0;

    while (gpu < group->count && strcmp(group->clients[gpu].uuid, uuid) != 0)
        gpu++;
    if (gpu == group->count || !group->clients[gpu].leased)
        return explain_no_lease(group, gpu);
    if (group->ranks[gpu].link)
        return message_trouble("several ranks share a GPU, and would pull its clock both ways");

    struct lease_terms terms = group->clients[gpu].terms;
    terms.in_site = true; /* so that it asks for its power cap */
    terms.restarts = false;
    group->ranks[gpu] = (struct rank_request){.link = link, .asked_s = group->now_s};
    return message_leased(group->clients[gpu].setting_range, terms);
}

static json_t *answer_claims(struct lease_group *group, int gpu, const json_t *request)
{
    struct lease_client *client = &group->clients[gpu];
    struct power_cap cap = client->power_cap;
    struct job_claims claims;
    const char *run = read_claims_request(request, &claims);

    if (run)
        lease_client_claim(client, run, &claims);
    if (!cap.top_w)
        cap.limit_w = cap.top_w = client->setting_range.found_limit_w;
    cap.limit_w = lower_setting(cap.limit_w, group->settings.limit_w);
    if (group->ramp.bind)
        cap.limit_w = lower_setting(cap.limit_w, group->ramp.each_w[gpu]);
    return message_power_cap(cap);
}

/* Returns the answer, or NULL if there is none yet. */
static json_t *take_request(struct lease_group *group, struct link *link, const json_t *request)
{
    enum message_type type = message_type(request);
    int gpu = find_rank(group, link);

    if (gpu < 0)
        return type == MESSAGE_LEASE && read_gpu(request)
                   ? answer_lease(group, link, read_gpu(request))
                   : message_trouble("this socket serves only the ranks of one wattshed run");

    struct rank_request *rank = &group->ranks[gpu];
    rank->asked_s = group->now_s;
    if (type == MESSAGE_CLAIMS)
        return answer_claims(group, gpu, request);
    if (type == MESSAGE_BEAT)
        return NULL;
    if (type == MESSAGE_CLOCK && read_clock(request) >= 0)
        rank->core_mhz = read_clock(request);
    else if (type == MESSAGE_MEMORY && read_memory(request) >= 0)
        rank->memory_mhz = read_memory(request);
    else
        return message_trouble("a rank may only ask for clocks");
    rank->unanswered = true;
    rank->for_memory = type == MESSAGE_MEMORY;
    return NULL;
}

static void forget_rank(struct lease_group *group, int gpu)
{
    group->ranks[gpu] = (struct rank_request){0};
    lease_client_claim(&group->clients[gpu], group->name, &(struct job_claims){0});
}

bool lease_group_receive(struct lease_group *group, struct link *link, double now_s)
{
    enum arrival arrival;
    json_t *request;

    pthread_mutex_lock(&group->mutex);
    group->now_s = now_s;
    while ((arrival = link_receive(link, &request)) == ARRIVED) {
        link_send(link, take_request(group, link, request));
        json_decref(request);
    }

    int gpu = arrival == LINK_ENDED ? find_rank(group, link) : -1;
    if (gpu >= 0)
        forget_rank(group, gpu);
    pthread_mutex_unlock(&group->mutex);
    return arrival != LINK_ENDED;
}

static void answer_rank(struct lease_group *group, int gpu)
{
    const struct lease_client *client = &group->clients[gpu];
    struct rank_request *rank = &group->ranks[gpu];

    if (gpu >= group->count || !client->leased) {
        link_send(rank->link, explain_no_lease(group, gpu));
        forget_rank(group, gpu);
    } else if (rank->unanswered && *client->clock_trouble.text) {
        link_send(rank->link, message_lease_ended(client->clock_trouble.text, false));
        forget_rank(group, gpu);
    } else if (rank->unanswered && !client->waiting) {
        link_send(rank->link, rank->for_memory && client->memory_refused
                                  ? message_trouble(client->memory_trouble.text)
                                  : message_of_type(MESSAGE_DONE));
        rank->unanswered = false;
    }
}

bool lease_group_poll(struct lease_group *group, double now_s)
{
    bool waiting = false;

    pthread_mutex_lock(&group->mutex);
    poll_leases(group, now_s);
    for (int gpu = 0; gpu < VISIBLE_GPUS_MAX; gpu++) {
        if (group->ranks[gpu].link)
            answer_rank(group, gpu);
        waiting |=
            gpu < group->count && group->clients[gpu].waiting && group->clients[gpu].daemon.self;
    }
    pthread_mutex_unlock(&group->mutex);
    return waiting;
}

void lease_group_release(struct lease_group *group)
{
    pthread_mutex_lock(&group->mutex);
    release_leases(group);
    pthread_mutex_unlock(&group->mutex);
}
