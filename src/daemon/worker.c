#include "daemon/worker.h"

#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "daemon/recovery.h"

#define TEND_S 1
#define QUEUE_POLL_S 0.05
#define REFRESH_PATIENCE_S 2
#define UNWATCHED_S 10 /* for so long a lease goes on without news of its GPU's processes */

void worker_open(struct worker *worker, struct gpu_state *gpu_state)
{
    *worker = (struct worker){.gpu_state = gpu_state,
                              .daemon_context = gpu_state->daemon_context,
                              .index = gpu_state->view.index,
                              .lease.daemon_context = gpu_state->daemon_context,
                              .cap = {.gpu_state = gpu_state, .device = &worker->lease.device},
                              .tended_s = -INFINITY};
    if (daemon_context_keeps_caps(worker->daemon_context))
        worker->lease.cap = &worker->cap;
}

static void post(struct worker *worker)
{
    const struct lease *lease = &worker->lease;
    struct gpu_state *gpu_state = worker->gpu_state;
    struct worklog *log = &worker->log;

    log->posted_s = clock_now_s();
    log->journal_failures = lease->journal_failures;
    log->tenure.held = lease->held;
    log->tenure.limit_w = lease->cap ? lease->cap->wanted_w : (int)(lease->set_limit_mw / 1000);
    log->tenure.claims = lease->claims;
    memcpy(log->tenure.run, lease->run, sizeof lease->run);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        log->tenure.mhz[kind] = lease->clocks[kind].set_mhz;
    pthread_mutex_lock(&gpu_state->mutex);
    gpu_state->view.work = *log;
    gpu_state->engaged = lease->held || (lease->cap && !worker->finished);
    pthread_mutex_unlock(&gpu_state->mutex);
}

/* Nobody reads a private daemon's log, so that has only troubles. */
static void log_lease(const struct worker *worker, const char *event, const char *detail)
{
    const struct tenure *tenure = &worker->log.tenure;

    if (!worker->daemon_context->is_private)
        daemon_context_log(worker->daemon_context,
                           "GPU %d: the lease of user %u, process %d, has %s%s%s", worker->index,
                           tenure->owner.user, (int)tenure->pid, event, *detail ? ": " : "",
                           detail);
}

static void end_lease(struct worker *worker, enum lease_ending ending, const char *reason)
{
    bool may_ask_again =
        ending == FELL_SILENT || (ending == SHUT_DOWN && !worker->daemon_context->is_private);
    struct error error;

    gpu_state_note(worker->gpu_state, &worker->log.unrestored,
                   lease_end(&worker->lease, &error) ? NULL : &error);
    worker->log.endings[ending]++;
    post(worker);
    error_set(&error, false, "%s%s", ending == SHUT_DOWN ? "" : "the lease has ended: ", reason);
    client_dismiss(worker->holder.client,
                   ending == LET_GO ? NULL : message_lease_ended(error.text, may_ask_again));
    worker->holder = (struct holder){0};
    log_lease(worker, "ended", reason);
}

static bool check_tenants(const struct worker *worker, double now_s, struct error *error)
{
    const struct tenure *tenure = &worker->log.tenure;
    const struct tenants *tenants = &worker->gpu_state->view.tenants;
    bool trusted = daemon_context_trusts(worker->daemon_context, tenure->owner.user);

    pthread_mutex_lock(&worker->gpu_state->mutex);
    bool allowed = tenants->seen_s < tenure->since_s ||
                   tenants_allow(tenants, tenure->owner.user, trusted, error);
    double unwatched_s = now_s - greater(tenants->seen_s, tenure->since_s);
    pthread_mutex_unlock(&worker->gpu_state->mutex);
    return allowed && (trusted || unwatched_s < UNWATCHED_S ||
                       fail(error, "the driver has stopped saying who is using the GPU"));
}

static bool check_alive(const struct worker *worker, double now_s, struct error *error)
{
    double silence_s = worker->daemon_context->config.silence_s;

    return now_s - worker->holder.heard_s <= silence_s ||
           fail(error, "the job was stopped or silent for %g s", silence_s);
}

static void attend_holder(struct worker *worker, double now_s)
{
    struct error error;

    if (!holder_hear(&worker->holder, &worker->lease, now_s, worker->log.requests))
        end_lease(worker, LET_GO, "");
    else if (!check_alive(worker, now_s, &error))
        end_lease(worker, FELL_SILENT, error.text);
    else if (!check_tenants(worker, now_s, &error))
        end_lease(worker, CROWDED_OUT, error.text);
}

static bool check_open(struct worker *worker, struct error *error)
{
    struct worklog *log = &worker->log;

    if (*log->uuid)
        return true;
    struct device *device = &worker->lease.device;
    bool opened =
        device_open_index(&worker->daemon_context->nvml, (unsigned)worker->index, device, error);
    gpu_state_note(worker->gpu_state, &log->unopened, opened ? NULL : error);
    TEXT_COPY(log->uuid, opened ? device->uuid : "");
    post(worker);
    return opened;
}

/* A restore can fail, and another daemon can die, so this is done all the time. */
static enum orphan sweep(struct worker *worker, double patience_s, struct error *error)
{
    struct worklog *log = &worker->log;
    enum orphan orphan =
        restore_orphan(worker->daemon_context, worker->lease.device, patience_s, error);

    if (orphan == ORPHAN_RESTORED)
        daemon_context_log(worker->daemon_context,
                           "GPU %d: restored what an earlier lease had left", worker->index);
    gpu_state_note(worker->gpu_state, &log->unrestored, orphan == ORPHAN_STUCK ? error : NULL);
    return orphan;
}

static void look_for_damage(struct worker *worker)
{
    worker->log.damaged =
        journal_has(&worker->daemon_context->journal, worker->log.uuid, DAMAGED_SUFFIX);
}

static void tend(struct worker *worker)
{
    struct error error;

    if (!check_open(worker, &error))
        return;
    if (worker->lease.cap)
        cap_tend(&worker->cap);
    else if (daemon_context_is_in_site(worker->daemon_context))
        cap_observe(&worker->cap, worker->lease.set_limit_mw ? worker->lease.found_limit_mw : 0);
    if (!worker->lease.held)
        sweep(worker, 0, &error);
    else if (!lease_tend(&worker->lease, &error))
        end_lease(worker, UNJOURNALLED, error.text);
    look_for_damage(worker);
}

static bool check_vacant(struct worker *worker, uid_t user, struct error *error)
{
    struct tenants tenants;

    if (worker->lease.held)
        return fail(error, "another process already controls %s", worker->log.uuid);
    tenants_find(&worker->lease.device, clock_now_s(), &tenants);
    return tenants_allow(&tenants, user, daemon_context_trusts(worker->daemon_context, user),
                         error);
}

/* The lease is taken by our own name for the GPU, so no text of a client's reaches the driver. */
static json_t *serve_lease(struct worker *worker, struct client *client)
{
    struct error error;

    if (!check_open(worker, &error) || !check_vacant(worker, client->user, &error))
        return message_trouble(error.text);

    json_t *request = message_lease(worker->log.uuid),
           *reply = lease_answer(&worker->lease, request);
    json_decref(request);
    if (worker->lease.held) {
        double now_s = clock_now_s();

        worker->holder = (struct holder){client, .heard_s = now_s, .has_more = true};
        worker->log.tenure = (struct tenure){.owner = {client->user, process_slurm_id(client->pid)},
                                             .pid = client->pid,
                                             .since_s = now_s};
        gpu_state_note(worker->gpu_state, &worker->log.unrestored, NULL);
        log_lease(worker, "begun", "");
    }
    return reply;
}

/* No cut waits for sensors that hang. */
static bool refresh(struct worker *worker)
{
    double asked_s = clock_now_s();
    enum refreshment outcome;

    while ((outcome = gpu_state_refresh(worker->gpu_state, asked_s)) == READING_AWAITED &&
           clock_now_s() - asked_s < REFRESH_PATIENCE_S)
        if (worker->lease.cap)
            cap_follow(&worker->cap);
    return outcome == READING_FRESH;
}

/* Returns the bill of the job that has ended, or NULL. */
static json_t *change_jobs(struct worker *worker, const struct reset *reset)
{
    struct gpu_state *gpu_state = worker->gpu_state;
    struct billing *billing = &gpu_state->view.billing;
    bool fresh = refresh(worker);

    pthread_mutex_lock(&gpu_state->mutex);
    struct bill *ended = reset->ended_job ? billing_settle(billing, reset->ended_job) : NULL;
    if (ended)
        ended->whole &= fresh;
    json_t *bill = ended ? json_of_bill(ended) : NULL;
    if (reset->next_job) {
        billing_book(billing, (struct owner){(uid_t)reset->next_user, reset->next_job},
                     clock_now_s());
        billing->bills[0].whole = fresh;
    }
    gpu_state->booking_changed = gpu_state->reading_wanted = true;
    pthread_cond_broadcast(&gpu_state->changed);
    pthread_mutex_unlock(&gpu_state->mutex);
    return bill;
}

static bool check_reset(const struct worker *worker, const struct client *client,
                        struct reset *reset, struct error *error)
{
    if (!read_reset(client->request, reset))
        return fail(error, "a job and its user must be whole numbers");

    bool of_jobs = reset->ended_job || reset->next_job;
    if (of_jobs && worker->daemon_context->is_private)
        return fail(error, "a private wattshedd keeps no account of jobs");
    if (is_operator(client->user))
        return true;
    if (of_jobs)
        return fail(error, "only root can say which job has a GPU");
    return !worker->lease.held || worker->log.tenure.owner.user == client->user ||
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
        end_lease(worker, WAS_RESET, error.text);
    }
    enum orphan orphan = sweep(worker, HOLDER_PATIENCE_S, &error);
    look_for_damage(worker);
    bool clean = orphan != ORPHAN_OWNED &&
                 worklog_check(worker->daemon_context, &worker->log, &error) &&
                 (!worker->lease.cap || cap_want(&worker->cap, 0, &error));
    json_t *bill = reset.ended_job || reset.next_job ? change_jobs(worker, &reset) : NULL;

    return message_result(json_pack("{si ss sb ss? so?}", "index", worker->index, "uuid",
                                    worker->log.uuid, "ended_lease", had_lease, "trouble",
                                    clean ? NULL : error.text, "job", bill));
}

static void serve(struct worker *worker, struct client *client)
{
    bool is_lease = message_type(client->request) == MESSAGE_LEASE;
    json_t *reply = is_lease ? serve_lease(worker, client) : serve_reset(worker, client);

    worker->log.requests[message_type(reply) == MESSAGE_DONE ? REQUEST_DONE : REQUEST_REFUSED]++;
    post(worker);
    if (client == worker->holder.client)
        link_send(&client->link, reply);
    else
        client_dismiss(client, reply);
}

/* A job that restarts can ask for its GPU before its last process has quite gone. */
static bool must_wait(const struct worker *worker, const struct client *client, double now_s)
{
    return worker->lease.held && message_type(client->request) == MESSAGE_LEASE &&
           now_s - client->since_s < HOLDER_PATIENCE_S;
}

static struct client *take_caller(struct worker *worker, double now_s, bool *closing)
{
    struct gpu_state *gpu_state = worker->gpu_state;
    struct client **at = &gpu_state->queue, *client = NULL;

    pthread_mutex_lock(&gpu_state->mutex);
    *closing = gpu_state->closing;
    while (*at && must_wait(worker, *at, now_s))
        at = &(*at)->next;
    if (*at && !*closing) {
        client = *at;
        *at = client->next;
        gpu_state->engaged = true;
    }
    pthread_mutex_unlock(&gpu_state->mutex);
    return client;
}

/* One caller is served in a turn, so that a queue of them never starves the holder. */
bool worker_turn(struct worker *worker)
{
    double now_s = clock_now_s();
    bool closing;

    if (worker->lease.cap)
        cap_follow(&worker->cap);
    if (worker->lease.held)
        attend_holder(worker, now_s);
    if (now_s - worker->tended_s >= TEND_S) {
        worker->tended_s = now_s;
        tend(worker);
    }
    struct client *caller = take_caller(worker, now_s, &closing);
    if (caller) {
        serve(worker, caller);
        gpu_state_ring(worker->gpu_state);
    }
    if (closing && worker->lease.held)
        end_lease(worker, SHUT_DOWN, "wattshedd has stopped");
    if (closing && worker->lease.cap && *worker->log.uuid)
        cap_close(&worker->cap);
    worker->finished = closing;
    post(worker);
    return !closing;
}

static double find_next_turn_s(struct worker *worker, double now_s)
{
    const struct holder *holder = &worker->holder;
    double due_s = lesser(worker->tended_s + TEND_S, cap_due_s(&worker->cap));

    if (!holder->client)
        return due_s;
    pthread_mutex_lock(&worker->gpu_state->mutex);
    if (worker->gpu_state->queue)
        due_s = lesser(due_s, now_s + QUEUE_POLL_S);
    pthread_mutex_unlock(&worker->gpu_state->mutex);
    if (holder->has_more || holder->quota.free_s > now_s)
        due_s = lesser(due_s, holder->quota.free_s);
    return lesser(due_s, holder->heard_s + worker->daemon_context->config.silence_s);
}

/* A holder that is over its rate is not listened to, but its hanging up is noticed at once. */
static void sleep_between_turns(struct worker *worker)
{
    struct pollfd waits[] = {{worker->gpu_state->bell, POLLIN, 0}, {-1, 0, 0}};
    struct holder *holder = &worker->holder;
    double now_s = clock_now_s();
    eventfd_t rings;

    if (holder->client) {
        waits[1].fd = holder->client->channel.descriptor;
        if (holder->quota.free_s <= now_s)
            waits[1].events = channel_events(&holder->client->channel);
    }
    poll(waits, COUNT_OF(waits),
         (int)ceil(1e3 * greater(find_next_turn_s(worker, now_s) - now_s, 0)));
    if (waits[0].revents)
        eventfd_read(waits[0].fd, &rings);
    if (waits[1].revents & (POLLHUP | POLLERR))
        end_lease(worker, LET_GO, "");
}

void worker_run(struct gpu_state *gpu_state)
{
    struct worker worker;

    worker_open(&worker, gpu_state);
    while (worker_turn(&worker))
        sleep_between_turns(&worker);
}
