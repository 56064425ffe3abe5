#include "session/lease_proxy.h"

#include <string.h>

#include "base/text.h"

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
    if (gpu < group->count)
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
    group->ranks[gpu] = (struct rank_request){.link = link, .heard_s = group->now_s};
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
    rank->heard_s = group->now_s;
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

bool lease_proxy_hear(struct lease_group *group, struct link *link, double now_s)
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
    } else if (rank->unanswered && !client->waiting) {
        link_send(rank->link, rank->for_memory && client->memory_refused
                                  ? message_trouble(client->memory_trouble.text)
                                  : message_of_type(MESSAGE_DONE));
        rank->unanswered = false;
    }
}

bool lease_proxy_poll(struct lease_group *group, double now_s)
{
    pthread_mutex_lock(&group->mutex);
    lease_group_poll(group, now_s);
    for (int gpu = 0; gpu < VISIBLE_GPUS_MAX; gpu++)
        if (group->ranks[gpu].link)
            answer_rank(group, gpu);

    bool waiting = lease_group_is_waiting(group);
    pthread_mutex_unlock(&group->mutex);
    return waiting;
}
