#include "daemon/worker.h"

#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/phrase.h"
#include "base/text.h"
#include "daemon/recovery.h"

enum { BATCH_MAX = 256 };

struct request_batch {
    int count;
    json_t *requests[BATCH_MAX];
    enum message_type types[BATCH_MAX];
};

static bool is_superseded(const struct request_batch *batch, int at)
{
    enum message_type type = batch->types[at];

    if (type == MESSAGE_CLOCK || type == MESSAGE_MEMORY || type == MESSAGE_LIMIT)
        for (int later = at + 1; later < batch->count; later++)
            if (batch->types[later] == type)
                return true;
    return false;
}

static json_t *answer(const struct request_batch *batch, int at, struct lease *lease,
                      long *outcomes)
{
    if (batch->types[at] == MESSAGE_BEAT)
        return NULL;
    if (is_superseded(batch, at)) {
        outcomes[REQUEST_SUPERSEDED]++;
        return message_superseded();
    }
    json_t *reply = lease_answer(lease, batch->requests[at]);
    outcomes[message_type(reply) == MESSAGE_DONE ? REQUEST_DONE : REQUEST_REFUSED]++;
    return reply;
}

/*
 * Answers the requests that are waiting, unless the client is over its rate, and counts their
 * outcomes. Returns false once the client has gone, or has broken the protocol.
 */
static bool answer_requests(struct lease_connection *connection, struct lease *lease, double now_s,
                            long outcomes[static REQUEST_OUTCOMES])
{
    struct link *link = &connection->client->link;
    enum arrival arrival = NOTHING_YET;
    struct request_batch batch;

    if (now_s < connection->quota.free_s)
        return true;
    for (batch.count = 0; batch.count < BATCH_MAX; batch.count++) {
        arrival = link_receive(link, &batch.requests[batch.count]);
        if (arrival != ARRIVED)
            break;
        batch.types[batch.count] = message_type(batch.requests[batch.count]);
    }
    for (int i = 0; i < batch.count; i++) {
        if (arrival != LINK_ENDED)
            link_send(link, answer(&batch, i, lease, outcomes));
        json_decref(batch.requests[i]);
    }

    connection->has_more = arrival == ARRIVED;
    if (batch.count && !daemon_trusts(lease->daemon_context, connection->client->user))
        quota_spend(&connection->quota, batch.count, lease->daemon_context->config.requests_per_s,
                    now_s);
    if (batch.count)
        connection->active_s = greater(now_s, connection->quota.free_s);
    return arrival != LINK_ENDED && !connection->client->channel.broken;
}

#define CHECK_PERIOD_S 1
#define QUEUE_POLL_S 0.05
#define REFRESH_TIMEOUT_S 2
#define UNCHECKED_S 10 /* for so long a lease goes on without a list of its GPU's processes */

void worker_open(struct worker *worker, struct gpu_state *gpu)
{
    *worker = (struct worker){.gpu = gpu,
                              .context = gpu->context,
                              .lease.daemon_context = gpu->context,
                              .cap = {.gpu = gpu, .device = &worker->lease.device},
                              .status.minor = -1,
                              .checked_s = -INFINITY};
    if (daemon_keeps_caps(worker->context))
        worker->lease.cap = &worker->cap;
}

static void publish(struct worker *worker)
{
    const struct lease *lease = &worker->lease;
    struct gpu_state *gpu = worker->gpu;
    struct worker_status *status = &worker->status;

    status->posted_s = clock_now_s();
    status->journal_failures = lease->journal_failures;
    status->lease.held = lease->held;
    status->lease.limit_w = lease->cap ? lease->cap->wanted_w : (int)(lease->set_limit_mw / 1000);
    status->lease.claims = lease->claims;
    memcpy(status->lease.run, lease->run, sizeof lease->run);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        status->lease.mhz[kind] = lease->clocks[kind].set_mhz;
    pthread_mutex_lock(&gpu->mutex);
    gpu->view.work = *status;
    if (lease_watches_clocks(lease) && !gpu->watches_clocks) {
        gpu->reading_wanted = true;
        pthread_cond_broadcast(&gpu->changed);
    }
    gpu->watches_clocks = lease_watches_clocks(lease);
    gpu->busy = lease->held || (lease->cap && !worker->finished);
    pthread_mutex_unlock(&gpu->mutex);
}

/* Nobody reads a private daemon's log, so only errors go there. */
static void log_lease(const struct worker *worker, const char *event, const char *detail)
{
    const struct lease_status *lease = &worker->status.lease;

    if (!worker->context->is_private)
        daemon_log(worker->context, "GPU %d: the lease of user %u, process %d, has %s%s%s",
                   worker->gpu->view.index, lease->owner.user, (int)lease->pid, event,
                   *detail ? ": " : "", detail);
}

static void end_lease(struct worker *worker, enum lease_ending ending, const char *reason)
{
    bool may_ask_again =
        ending == ENDED_BY_SILENCE || (ending == ENDED_BY_SHUTDOWN && !worker->context->is_private);
    struct error error;

    gpu_state_set_error(worker->gpu, &worker->status.unrestored,
                        lease_end(&worker->lease, &error) ? NULL : &error);
    worker->status.endings[ending]++;
    publish(worker);
    error_set(&error, false, "%s%s",
              ending == ENDED_BY_SHUTDOWN ? "" : "the lease has ended: ", reason);
    client_close(worker->connection.client,
                 ending == ENDED_BY_CLIENT ? NULL : message_lease_ended(error.text, may_ask_again));
    worker->connection = (struct lease_connection){0};
    log_lease(worker, "ended", reason);
}

static bool check_processes(const struct worker *worker, double now_s, struct error *error)
{
    const struct lease_status *lease = &worker->status.lease;
    const struct gpu_processes *processes = &worker->gpu->view.processes;
    bool trusted = daemon_trusts(worker->context, lease->owner.user);

    pthread_mutex_lock(&worker->gpu->mutex);
    bool allowed = processes->seen_s < lease->since_s ||
                   processes_allow(processes, lease->owner.user, trusted, error);
    double unchecked_s = now_s - greater(processes->seen_s, lease->since_s);
    pthread_mutex_unlock(&worker->gpu->mutex);
    return allowed && (trusted || unchecked_s < UNCHECKED_S ||
                       fail(error, "the driver has stopped saying who is using the GPU"));
}

static void pass_on_clocks(struct worker *worker)
{
    pthread_mutex_lock(&worker->gpu->mutex);
    struct clock_reading reading = worker->gpu->clocks;
    pthread_mutex_unlock(&worker->gpu->mutex);
    lease_take_reading(&worker->lease, &reading);
}

/* A lease that has lowered the power limit may hold the budget of a job that is still running. */
static double silent_at_s(const struct worker *worker)
{
    const struct lease *lease = &worker->lease;

    if (lease->set_limit_mw || (lease->cap && lease->cap->wanted_w))
        return INFINITY;
    return worker->connection.active_s + worker->context->config.silence_s;
}

static void serve_connection(struct worker *worker, double now_s)
{
    double silence_s = worker->context->config.silence_s;
    struct error error;

    pass_on_clocks(worker);
    if (!answer_requests(&worker->connection, &worker->lease, now_s, worker->status.requests))
        end_lease(worker, ENDED_BY_CLIENT, "");
    else if (now_s > silent_at_s(worker))
        end_lease(worker, ENDED_BY_SILENCE,
                  phrase_format("the job was stopped or silent for %g s", silence_s).text);
    else if (!check_processes(worker, now_s, &error))
        end_lease(worker, ENDED_BY_OTHER_USER, error.text);
}

static bool check_open(struct worker *worker, struct error *error)
{
    struct worker_status *status = &worker->status;

    if (*status->uuid)
        return true;
    struct device *device = &worker->lease.device;
    bool opened = device_open_index(&worker->context->driver, (unsigned)worker->gpu->view.index,
                                    device, error);
    gpu_state_set_error(worker->gpu, &status->unopened, opened ? NULL : error);
    TEXT_COPY(status->uuid, opened ? device->uuid : "");
    status->minor = opened ? device_minor_number(device) : -1;
    publish(worker);
    return opened;
}

/* A restore can fail, and another daemon can die, so this is done all the time. */
static enum orphan restore_leftovers(struct worker *worker, double timeout_s, struct error *error)
{
    struct worker_status *status = &worker->status;
    enum orphan orphan = restore_orphan(worker->context, worker->lease.device, timeout_s, error);

    if (orphan == ORPHAN_RESTORED)
        daemon_log(worker->context, "GPU %d: restored what an earlier lease had left",
                   worker->gpu->view.index);
    gpu_state_set_error(worker->gpu, &status->unrestored, orphan == ORPHAN_STUCK ? error : NULL);
    return orphan;
}

static void look_for_damage(struct worker *worker)
{
    worker->status.damaged =
        journal_has(&worker->context->journal, worker->status.uuid, DAMAGED_SUFFIX);
}

static void check_gpu(struct worker *worker)
{
    struct error error;

    if (!check_open(worker, &error))
        return;
    if (worker->lease.cap)
        cap_check(&worker->cap);
    else if (daemon_is_in_site(worker->context))
        cap_observe(&worker->cap, worker->lease.set_limit_mw ? worker->lease.found_limit_mw : 0);
    if (!worker->lease.held)
        restore_leftovers(worker, 0, &error);
    else if (!lease_check(&worker->lease, &error))
        end_lease(worker, ENDED_BY_JOURNAL, error.text);
    look_for_damage(worker);
}

static bool check_vacant(struct worker *worker, uid_t user, struct error *error)
{
    struct gpu_processes processes;

    if (worker->lease.held)
        return fail(error, "another process already controls %s", worker->status.uuid);
    processes_find(&worker->lease.device, clock_now_s(), &processes);
    return processes_allow(&processes, user, daemon_trusts(worker->context, user), error);
}

/* The lease is taken by our own name for the GPU, so no text of a client's reaches the driver. */
static json_t *serve_lease(struct worker *worker, struct client *client)
{
    struct error error;

    if (!check_open(worker, &error) || !check_vacant(worker, client->user, &error))
        return message_trouble(error.text);

    json_t *request = message_lease(worker->status.uuid),
           *reply = lease_answer(&worker->lease, request);
    json_decref(request);
    if (worker->lease.held) {
        double now_s = clock_now_s();

        worker->connection = (struct lease_connection){client, .active_s = now_s, .has_more = true};
        worker->status.lease =
            (struct lease_status){.owner = process_owner(client->pid, client->user),
                                  .pid = client->pid,
                                  .since_s = now_s};
        gpu_state_set_error(worker->gpu, &worker->status.unrestored, NULL);
        log_lease(worker, "begun", "");
    }
    return reply;
}

/* Waits for a fresh reading. Grants are followed meanwhile, since the sensors may hang. */
static bool refresh(struct worker *worker)
{
    double asked_s = clock_now_s();
    enum refresh_result outcome;

    while ((outcome = gpu_state_refresh(worker->gpu, asked_s)) == READING_AWAITED &&
           clock_now_s() - asked_s < REFRESH_TIMEOUT_S)
        if (worker->lease.cap)
            cap_follow(&worker->cap);
    return outcome == READING_FRESH;
}

/* Returns the bill of the job that has ended, or NULL. */
static json_t *change_jobs(struct worker *worker, const struct reset *reset)
{
    struct gpu_state *gpu = worker->gpu;
    struct billing *billing = &gpu->view.billing;

    pthread_mutex_lock(&gpu->mutex);
    gpu->bills_jobs = true;
    pthread_mutex_unlock(&gpu->mutex);
    bool fresh = refresh(worker);

    pthread_mutex_lock(&gpu->mutex);
    struct bill *ended = reset->ended_job ? billing_end_job(billing, reset->ended_job) : NULL;
    if (ended)
        ended->whole &= fresh;
    json_t *bill = ended ? json_of_bill(ended) : NULL;
    if (reset->next_job) {
        billing_begin_job(billing,
                          (struct owner){(uid_t)reset->next_user, .slurm_id = reset->next_job},
                          clock_now_s());
        billing->bills[0].whole = fresh;
    }
    gpu->bill_changed = gpu->reading_wanted = true;
    pthread_cond_broadcast(&gpu->changed);
    pthread_mutex_unlock(&gpu->mutex);
    return bill;
}

static bool check_reset(const struct worker *worker, const struct client *client,
                        struct reset *reset, struct error *error)
{
    if (!read_reset(client->request, reset))
        return fail(error, "a job and its user must be whole numbers");
    if (is_operator(client->user))
        return true;
    if (reset->ended_job || reset->next_job)
        return fail(error, "only root can say which job has a GPU");
    return !worker->lease.held || worker->status.lease.owner.user == client->user ||
           fail(error, "only root can end another user's lease");
}

/* A job's bill is settled even if its GPU cannot be restored. */
static json_t *serve_reset(struct worker *worker, const struct client *client)
{
    bool had_lease = worker->lease.held;
    struct error error;
    struct reset reset;

    if (!check_reset(worker, client, &reset, &error) || !check_open(worker, &error))
        return message_trouble(error.text);
    if (had_lease) {
        error_set(&error, false, "user %u has reset the GPU", client->user);
        end_lease(worker, ENDED_BY_RESET, error.text);
    }
    enum orphan orphan = restore_leftovers(worker, HANDOVER_TIMEOUT_S, &error);
    look_for_damage(worker);
    bool clean = orphan != ORPHAN_OWNED &&
                 check_restored(worker->context, &worker->status, &error) &&
                 (!worker->lease.cap || cap_want(&worker->cap, 0, &error));
    json_t *bill = reset.ended_job || reset.next_job ? change_jobs(worker, &reset) : NULL;

    return message_result(json_pack("{si ss sb ss? so?}", "index", worker->gpu->view.index, "uuid",
                                    worker->status.uuid, "ended_lease", had_lease, "trouble",
                                    clean ? NULL : error.text, "job", bill));
}

static void serve(struct worker *worker, struct client *client)
{
    bool is_lease = message_type(client->request) == MESSAGE_LEASE;
    json_t *reply = is_lease ? serve_lease(worker, client) : serve_reset(worker, client);

    worker->status.requests[message_type(reply) == MESSAGE_DONE ? REQUEST_DONE : REQUEST_REFUSED]++;
    publish(worker);
    if (client == worker->connection.client)
        link_send(&client->link, reply);
    else
        client_close(client, reply);
}

/* A job that restarts can ask for its GPU before its last process has quite gone. */
static bool must_wait(const struct worker *worker, const struct client *client, double now_s)
{
    return worker->lease.held && message_type(client->request) == MESSAGE_LEASE &&
           now_s - client->since_s < HANDOVER_TIMEOUT_S;
}

static struct client *dequeue(struct worker *worker, double now_s, bool *closing)
{
    struct gpu_state *gpu = worker->gpu;
    struct client **at = &gpu->queue, *client = NULL;

    pthread_mutex_lock(&gpu->mutex);
    *closing = gpu->closing;
    while (*at && must_wait(worker, *at, now_s))
        at = &(*at)->next;
    if (*at && !*closing) {
        client = *at;
        *at = client->next;
        gpu->busy = true;
    }
    pthread_mutex_unlock(&gpu->mutex);
    return client;
}

/* One queued client is served in a turn, so that a long queue never starves the lease. */
bool worker_turn(struct worker *worker)
{
    double now_s = clock_now_s();
    bool closing;

    if (worker->lease.cap)
        cap_follow(&worker->cap);
    if (worker->lease.held)
        serve_connection(worker, now_s);
    if (now_s - worker->checked_s >= CHECK_PERIOD_S) {
        worker->checked_s = now_s;
        check_gpu(worker);
    }
    struct client *caller = dequeue(worker, now_s, &closing);
    if (caller) {
        serve(worker, caller);
        gpu_state_wake(worker->gpu);
    }
    if (closing && worker->lease.held)
        end_lease(worker, ENDED_BY_SHUTDOWN, "wattshedd has stopped");
    if (closing && worker->lease.cap && *worker->status.uuid)
        cap_close(&worker->cap);
    worker->finished = closing;
    publish(worker);
    return !closing;
}

static double find_next_turn_s(struct worker *worker, double now_s)
{
    const struct lease_connection *connection = &worker->connection;
    double due_s = lesser(worker->checked_s + CHECK_PERIOD_S, cap_due_s(&worker->cap));

    if (!connection->client)
        return due_s;
    pthread_mutex_lock(&worker->gpu->mutex);
    if (worker->gpu->queue)
        due_s = lesser(due_s, now_s + QUEUE_POLL_S);
    pthread_mutex_unlock(&worker->gpu->mutex);
    if (connection->has_more || connection->quota.free_s > now_s)
        due_s = lesser(due_s, connection->quota.free_s);
    return lesser(due_s, silent_at_s(worker));
}

/* A lease that is over its rate is not read, but its disconnection is noticed at once. */
static void sleep_between_turns(struct worker *worker)
{
    struct pollfd waits[] = {{worker->gpu->wake_event, POLLIN, 0}, {-1, 0, 0}};
    struct lease_connection *connection = &worker->connection;
    double now_s = clock_now_s();
    eventfd_t count;

    if (connection->client) {
        waits[1].fd = connection->client->channel.descriptor;
        if (connection->quota.free_s <= now_s)
            waits[1].events = channel_events(&connection->client->channel);
    }
    poll(waits, COUNT_OF(waits),
         (int)ceil(1e3 * greater(find_next_turn_s(worker, now_s) - now_s, 0)));
    if (waits[0].revents)
        eventfd_read(waits[0].fd, &count);
    if (waits[1].revents & (POLLHUP | POLLERR))
        end_lease(worker, ENDED_BY_CLIENT, "");
}

void *worker_run(void *gpu)
{
    struct worker worker;

    worker_open(&worker, gpu);
    while (worker_turn(&worker))
        sleep_between_turns(&worker);
    return NULL;
}
