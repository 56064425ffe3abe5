/* The public API: sockets and threads around rank.c. */
#include <wattshed/wattshed.h>

#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "job/rank.h"
#include "wire/channel.h"
#include "wire/places.h"

#define DRAIN_S 0.5
enum { JOIN_S = 2 };

_Static_assert((int)WS_FORWARD == FORWARD && (int)WS_BACKWARD == BACKWARD &&
                   (int)WS_BACKWARD_INPUT == BACKWARD_INPUT &&
                   (int)WS_BACKWARD_WEIGHT == BACKWARD_WEIGHT && (int)WS_OPTIMIZER == OPTIMIZER,
               "passes are numbered alike inside and outside");

struct ws_job {
    struct rank rank;
    struct channel leader, daemon;
    pthread_t follower, metering;
    bool metered;
    atomic_bool closing, followed;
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
        channel_abandon(&jobs->leader);
        channel_abandon(&jobs->daemon);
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

static void *follow(void *argument)
{
    ws_job *job = argument;

    while (!job->closing)
        clock_sleep(rank_poll(&job->rank, clock_now_s()));
    for (double until_s = clock_now_s() + DRAIN_S;
         !rank_is_drained(&job->rank) && clock_now_s() < until_s;)
        clock_sleep(rank_poll(&job->rank, clock_now_s()));
    if (!job->rank.greeted)
        rank_give_up(&job->rank, "the job ended before the NVIDIA driver answered");
    rank_close(&job->rank);
    job->followed = true;
    return NULL;
}

static void *meter(void *argument)
{
    ws_job *job = argument;

    for (; !job->followed; clock_sleep(METER_PERIOD_S))
        meter_poll(&job->rank.meter, clock_now_s());
    return NULL;
}

/* The job's signals must go to its own threads. */
static bool start_thread(pthread_t *thread, void *(*run)(void *), ws_job *job, const char *name)
{
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(thread, NULL, run, job) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

static void connect_rank(ws_job *job, const ws_job_config *config, const char *leader_path)
{
    const char *daemon_path = environment(ENV_SOCKET);
    struct rank_options options = {config->rank,     config->ranks, config->gpu_uuid,
                                   config->workload, {0},           {0}};
    struct error error;

    lock_jobs();
    options.leader =
        channel_open(&job->leader, socket_connect(leader_path, &error), LEADER_MESSAGE_LIMIT);
    bool wanted = daemon_path && options.leader.self;
    options.daemon = channel_open(&job->daemon, wanted ? socket_connect(daemon_path, &error) : -1,
                                  DAEMON_MESSAGE_LIMIT);
    job->next = jobs;
    jobs = job;
    unlock_jobs();

    rank_open(&job->rank, &options, clock_now_s());
    if (wanted && !options.daemon.self)
        rank_give_up(&job->rank, error.text);
    if (config->rank < 0 || config->rank >= config->ranks)
        rank_give_up(&job->rank, "the job's rank must be from 0 to one less than its ranks");
}

ws_job *ws_job_open(const ws_job_config *config)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *leader_path = environment(ENV_LEADER);

    if (!leader_path || !config || config->size < sizeof *config)
        return NULL;
    ws_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    pthread_once(&once, handle_forks);
    connect_rank(job, config, leader_path);

    if (job->rank.leader.self && start_thread(&job->follower, follow, job, "wattshed")) {
        job->metered = start_thread(&job->metering, meter, job, "wattshed-meter");
        return job;
    }
    rank_give_up(&job->rank, "the job has no thread to spare");
    rank_close(&job->rank);
    forget(job);
    free(job);
    return NULL;
}

static void mark(ws_job *job, enum mark_kind kind, struct op op, void *stream)
{
    if (job && !job->forked)
        rank_mark(&job->rank, kind, op, stream);
}

void ws_step(ws_job *job, void *stream)
{
    mark(job, MARK_STEP, (struct op){0}, stream);
}

void ws_pass_begin(ws_job *job, void *stream, ws_pass pass, int stage, int microbatch)
{
    mark(job, MARK_BEGIN, (struct op){stage, (enum pass)pass, microbatch}, stream);
}

void ws_pass_end(ws_job *job, void *stream)
{
    mark(job, MARK_END, (struct op){0}, stream);
}

static bool join_by(pthread_t thread, const struct timespec *deadline)
{
    if (pthread_timedjoin_np(thread, NULL, deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

void ws_job_close(ws_job *job)
{
    struct timespec deadline;

    if (!job || job->forked)
        return;
    job->closing = true;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += JOIN_S;

    /* A thread that is stuck in the driver keeps the job's memory, and ends with the process. */
    bool joined = join_by(job->follower, &deadline);
    if (job->metered)
        joined &= join_by(job->metering, &deadline);
    if (joined) {
        forget(job);
        free(job);
    }
}
