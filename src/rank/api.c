/* The public API: sockets and threads around rank.c and relay.c. */
#include <wattshed/wattshed.h>

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/client/requests.h"
#include "rank/rank.h"
#include "rank/relay.h"
#include "rank/shared_file.h"
#include "rank/sized.h"

/* How long closing waits for a rank's last reports, and for the relay's last round. */
#define DRAIN_S 0.5
#define LAST_ROUND_S 1.8
enum { JOIN_S = 2 };

#define ARRIVALS_POLL_S 0.005
#define SIGNAL_DELAY_S 0.5
#define FALL_POLL_S 0.05

_Static_assert((int)WS_PASS_FORWARD == FORWARD && (int)WS_PASS_BACKWARD == BACKWARD &&
                   (int)WS_PASS_BACKWARD_INPUT == BACKWARD_INPUT &&
                   (int)WS_PASS_BACKWARD_WEIGHT == BACKWARD_WEIGHT &&
                   (int)WS_PASS_OPTIMIZER == OPTIMIZER,
               "passes are numbered alike inside and outside");

struct ws_job {
    struct rank rank;
    struct channel session, daemon, mux;
    struct route route;
    struct relay relay;
    struct arrivals *arrivals;
    struct pause_table *pauses;
    struct filler_table *filler;
    ws_all_gather *all_gather; /* NULL without a relay */
    void *all_gather_context;
    bool routed; /* the main session may not be this rank's own */
    pthread_t threads[3];
    int thread_count;
    _Atomic double closed_s; /* INFINITY until it is closed */
    atomic_bool followed;
    bool forked; /* this is a child's copy, without the threads */
    ws_job *next;
};

/* Fork handlers take no argument, so the open jobs have to be found from here. */
static pthread_mutex_t jobs_mutex = PTHREAD_MUTEX_INITIALIZER;
static ws_job *jobs;

static void lock_jobs(void)
{
    pthread_mutex_lock(&jobs_mutex);
}

static void unlock_jobs(void)
{
    pthread_mutex_unlock(&jobs_mutex);
}

/* A data loader's worker that kept the daemon's socket would keep a dead job's clock locked. */
static void abandon_jobs(void)
{
    for (; jobs; jobs = jobs->next) {
        jobs->forked = true;
        channel_abandon(&jobs->session);
        channel_abandon(&jobs->daemon);
        channel_abandon(&jobs->mux);
    }
    unlock_jobs();
}

static void handle_forks(void)
{
    pthread_atfork(lock_jobs, unlock_jobs, abandon_jobs);
}

static void forget(const ws_job *job)
{
    lock_jobs();
    for (ws_job **at = &jobs; *at; at = &(*at)->next)
        if (*at == job) {
            *at = job->next;
            break;
        }
    unlock_jobs();
}

static bool is_done(const ws_job *job)
{
    double closed_for_s = clock_now_s() - job->closed_s;
    bool knows_route = !job->routed || job->route.kind != ROUTE_UNKNOWN;

    return closed_for_s >= (knows_route && rank_is_drained(&job->rank) ? 0 : DRAIN_S);
}

static void *follow(void *argument)
{
    ws_job *job = argument;

    while (!is_done(job))
        clock_sleep(rank_poll(&job->rank, clock_now_s()));
    if (!job->rank.hello_sent)
        rank_give_up(&job->rank, "the job ended before the NVIDIA driver answered");
    if (job->rank.lease_client.away)
        rank_give_up(&job->rank, job->rank.lease_client.absence.text);
    rank_close(&job->rank);
    job->followed = true;
    return NULL;
}

static void *meter(void *argument)
{
    ws_job *job = argument;
    int readings = gate_has_budget(&job->rank.gate) ? CLOSE_READINGS : 1;

    for (int i = 0; !job->followed; i = (i + 1) % readings) {
        (i == 0 ? meter_poll : meter_poll_energy)(&job->rank.meter, clock_now_s());
        clock_sleep(METER_PERIOD_S / readings);
    }
    return NULL;
}

static void await_round(struct relay *relay)
{
    double due_s = clock_now_s() + RELAY_PERIOD_S;

    while (clock_now_s() < due_s && !relay_hurries(relay, clock_now_s()))
        clock_sleep(ARRIVALS_POLL_S);
}

static void *gather(void *argument)
{
    ws_job *job = argument;
    struct relay *relay = &job->relay;
    enum next_round next = ROUND_AT_ONCE;

    while (next != NO_ROUND && clock_now_s() < job->closed_s + LAST_ROUND_S) {
        /* A rank that is stuck in the driver never closes its route. */
        bool overdue = clock_now_s() > job->closed_s + DRAIN_S + RELAY_PERIOD_S;
        size_t size = relay_prepare(relay, overdue, clock_now_s());

        if (job->all_gather(job->all_gather_context, &relay->packet, relay->packets, size) != 0)
            break;
        next = relay_receive(relay, clock_now_s());
        if (next == ROUND_AFTER_PERIOD)
            await_round(relay);
    }
    bool lost = next != NO_ROUND && relay_is_needed(relay) && isinf(job->closed_s);
    relay_close(relay, lost ? "the job's nodes have lost their connection to each other" : NULL);
    return NULL;
}

static bool start_thread(ws_job *job, void *(*run)(void *), const char *name)
{
    bool started = thread_start(&job->threads[job->thread_count], run, job, name);

    job->thread_count += started;
    return started;
}

static bool dial(struct channel *channel, const char *path, size_t limit, struct error *error)
{
    return (path ? channel_dial(channel, path, limit, error) : channel_open(channel, -1, limit))
        .self;
}

/* Only a session that saves energy names the daemon's socket, or says why there is none. */
static bool saves_energy(void)
{
    return environment(ENV_SOCKET) || environment(ENV_NO_CONTROL);
}

/* Returns whether this rank has a session. If the daemon cannot be reached, `error` says why. */
static bool connect_job(ws_job *job, const ws_job_config *config, struct error *error)
{
    const char *session = environment(ENV_SESSION);
    struct error unused;

    lock_jobs();
    bool connected = dial(&job->session, session, SESSION_MESSAGE_LIMIT, &unused);
    job->routed = connected && saves_energy() && job->all_gather;
    dial(&job->mux, job->routed && config->rank < MUX_CONNECTIONS ? session : NULL,
         SESSION_MESSAGE_LIMIT, &unused);
    dial(&job->daemon, connected ? environment(ENV_SOCKET) : NULL, DAEMON_MESSAGE_LIMIT, error);
    job->next = jobs;
    jobs = job;
    unlock_jobs();
    return connected;
}

static void start_rank(ws_job *job, const ws_job_config *config, const char *trouble)
{
    struct link session = channel_link(&job->session);
    struct rank_options options = {
        .rank = config->rank,
        .ranks = config->ranks,
        .gpu_uuid = config->gpu_uuid,
        .workload = config->workload,
        .session = job->routed
                       ? route_open(&job->route, config->rank, session, environment(ENV_NO_CONTROL))
                       : session,
        .daemon = channel_link(&job->daemon),
        .arrivals = job->arrivals,
        .pauses = job->pauses && job->pauses->version == PAUSE_TABLE_VERSION ? job->pauses : NULL,
        .filler = job->filler && job->filler->version == FILLER_TABLE_VERSION ? job->filler : NULL,
    };

    rank_open(&job->rank, &options, clock_now_s());
    if (*trouble)
        rank_give_up(&job->rank, trouble);
    if (start_thread(job, follow, "wattshed")) {
        start_thread(job, meter, "wattshed-meter");
        return;
    }
    rank_give_up(&job->rank, "the job cannot start another thread");
    rank_close(&job->rank);
    job->rank.marking = false;
}

/* A session's socket has a random name, which no other on its host has. */
static uint64_t identify_session(void)
{
    const char *socket = environment(ENV_SESSION);
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    return text_hash(text_hash(TEXT_HASH_START, host, strlen(host)), socket, strlen(socket)) | 1;
}

static void start_relay(ws_job *job, const ws_job_config *config)
{
    struct relay_options options = {
        .rank = config->rank,
        .ranks = config->ranks,
        .session_id = job->routed ? identify_session() : 0,
        .route = job->routed ? &job->route : NULL,
        .mux = &job->mux,
        .arrivals = job->arrivals,
    };

    if (!relay_open(&job->relay, &options) || !start_thread(job, gather, "wattshed-relay"))
        relay_close(&job->relay, NULL);
}

ws_job *ws_job_open(const ws_job_config *config)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ws_job_config own;
    bool sized = sized_read(&own, sizeof own, config);
    struct error trouble = {0};
    bool numbered = own.rank >= 0 && own.rank < own.ranks;
    bool gathers = own.all_gather && numbered && own.ranks > 1;

    ws_job *job = gathers || environment(ENV_SESSION) ? calloc(1, sizeof *job) : NULL;
    if (!job)
        return NULL;
    job->all_gather = gathers ? own.all_gather : NULL;
    job->all_gather_context = own.all_gather_context;
    job->closed_s = INFINITY;
    pthread_once(&once, handle_forks);

    bool connected = connect_job(job, &own, &trouble);
    if (!sized)
        error_set(&trouble, false, "the job's config must have size = sizeof(ws_job_config)");
    else if (!numbered)
        error_set(&trouble, false, "the job's rank must be from 0 to one less than its ranks");
    if (connected && saves_energy() && own.ranks > 1)
        job->arrivals = arrivals_map(environment(ENV_SESSION));
    if (connected) {
        job->pauses = shared_file_map(environment(ENV_SESSION), PAUSE_TABLE_SUFFIX,
                                      sizeof *job->pauses, false);
        job->filler = shared_file_map(environment(ENV_SESSION), FILLER_TABLE_SUFFIX,
                                      sizeof *job->filler, false);
        start_rank(job, &own, trouble.text);
    }
    if (gathers)
        start_relay(job, &own);
    if (job->thread_count)
        return job;
    ws_job_close(job);
    return NULL;
}

/* A signal ends a long wait, since a handler such as Python's only runs once this has returned. */
static void wait_out_pause(struct rank *rank, enum mark_kind kind, struct op op, void *stream)
{
    double now_s = clock_now_s(), since_s = now_s, wait_s;
    bool signalled = false;

    while ((wait_s = rank_wait_s(rank, kind, op, stream, now_s)) > 0 &&
           !(signalled && now_s - since_s > SIGNAL_DELAY_S)) {
        struct timespec period = clock_timespec(wait_s);

        signalled |= nanosleep(&period, NULL) != 0;
        now_s = clock_now_s();
    }
}

/* A site pauses a job only between its steps. */
static void mark(ws_job *job, enum mark_kind kind, struct op op, void *stream)
{
    if (!job || job->forked)
        return;
    if (kind == MARK_STEP || (kind != MARK_END && gate_has_budget(&job->rank.gate)))
        wait_out_pause(&job->rank, kind, op, stream);
    rank_mark(&job->rank, kind, op, stream);
}

void ws_step(ws_job *job, void *stream)
{
    mark(job, MARK_STEP, (struct op){0}, stream);
}

void ws_pause_point(ws_job *job, void *stream)
{
    if (job && gate_has_budget(&job->rank.gate))
        mark(job, MARK_PAUSE_POINT, (struct op){0}, stream);
    else if (job && !job->forked)
        rank_check_capture(&job->rank, stream);
}

void ws_pass_begin(ws_job *job, void *stream, ws_pass kind, int stage, int microbatch)
{
    mark(job, MARK_BEGIN, (struct op){stage, (enum pass)kind, microbatch}, stream);
}

void ws_pass_end(ws_job *job, void *stream)
{
    mark(job, MARK_END, (struct op){0}, stream);
}

void ws_microbatch_size(ws_job *job, int microbatch, double tokens, double sequences)
{
    if (job && !job->forked)
        rank_announce(&job->rank, microbatch, (struct batch_size){tokens, sequences});
}

/* The filler ends with the job's context, so the last fall comes first. A signal cuts it short. */
static void await_fall(const struct rank *rank)
{
    const struct timespec period = clock_timespec(FALL_POLL_S);
    double idle_s = clock_now_s();

    while (filler_is_falling(&rank->filler, idle_s, clock_now_s()) && nanosleep(&period, NULL) == 0)
        continue;
}

void ws_job_close(ws_job *job)
{
    if (!job || job->forked)
        return;
    await_fall(&job->rank);
    job->closed_s = clock_now_s();
    double until_s = job->closed_s + JOIN_S;

    /* A thread that is stuck in a call keeps the job's memory, and ends with the process. */
    bool joined = true;
    for (int i = 0; i < job->thread_count; i++)
        joined &= thread_join(job->threads[i], until_s);
    if (joined) {
        forget(job);
        route_free(&job->route);
        arrivals_unmap(job->arrivals);
        shared_file_unmap(job->pauses, sizeof *job->pauses);
        shared_file_unmap(job->filler, sizeof *job->filler);
        free(job);
    }
}
