#include "support/virtual_budget.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "rank/messages.h"
#include "site/live/site_messages.h"

#define SLICE_S 0.005
#define AUDIT_PERIOD_S 0.1
#define CUT_ACTS_S 0.5

static double true_energy_j(struct sim_world *world)
{
    double energy_j = 0;

    sim_lock(world);
    for (int gpu = 0; gpu < world->gpu_count; gpu++) {
        sim_refresh(world, &world->gpus[gpu]);
        energy_j += world->gpus[gpu].energy_j;
    }
    sim_unlock(world);
    return energy_j;
}

void budget_audit_follow(struct budget_audit *audit, struct sim_world *world)
{
    long span = lround(greater(audit->terms.window_s / AUDIT_PERIOD_S, 1));

    if (world->now_s < AUDIT_PERIOD_S * (double)audit->points)
        return;

    struct energy_point now = {world->now_s, true_energy_j(world)};
    require(span < AUDIT_POINTS);
    audit->ring[audit->points++ % AUDIT_POINTS] = now;
    if (audit->points <= span)
        return;

    struct energy_point from = audit->ring[(audit->points - 1 - span) % AUDIT_POINTS];
    double earlier_w = from.at_s < audit->changed_s + CUT_ACTS_S ? audit->earlier_w : 0;
    audit->judged++;
    audit->over += (now.used_j - from.used_j) / (now.at_s - from.at_s) >
                   greater(audit->terms.budget_w, earlier_w);
    audit->worst_debt =
        greater(audit->worst_debt, audit->over - audit->terms.violations * audit->judged);
}

static void serve(struct budget_job *job)
{
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        struct link client = port_link(&job->daemon_ends[gpu]);
        enum arrival arrival;
        struct error error;
        json_t *request;

        while ((arrival = link_receive(&client, &request)) == ARRIVED) {
            link_send(&client, message_type(request) == MESSAGE_CLAIMS
                                   ? message_power_cap(job->power_cap)
                                   : lease_answer(&job->leases[gpu], request));
            json_decref(request);
        }
        if (arrival == LINK_ENDED)
            assert_ok(lease_end(&job->leases[gpu], &error) || job->world->fault_count, &error);
    }
}

struct budget_job *budget_job_start(struct sim_world *world, bool privileged,
                                    struct lever_options options)
{
    static struct budget_job job;
    struct path runtime = scratch_path("runtime");
    struct error error;

    memset(&job, 0, sizeof job);
    job.world = world;
    job.options = options;
    job.audit.terms = options.budget.terms;
    job.swings.window_s = options.budget.ramp.window_s;
    job.virtual = virtual_open(
        world, (struct session_options){.interval_s = LIVE_JOB_PERIOD_S, .levers = &job.options});
    job.control = &job.virtual->session.levers;
    folder_remove(runtime.text);
    assert_ok(driver_start(&job.daemon_context.driver, &error) &&
                  journal_open(runtime.text, &job.daemon_context.journal, &error),
              &error);
    ports_join(&job.job_end, &job.session_end);
    job.link = port_link(&job.session_end);
    for (int gpu = 0; gpu < world->gpu_count; gpu++) {
        job.leases[gpu].daemon_context = &job.daemon_context;
        ports_join(&job.daemon_ends[gpu], &job.client_ends[gpu]);
        if (privileged)
            lease_group_add(job.control->leases, port_link(&job.client_ends[gpu]),
                            world->gpus[gpu].uuid, world->now_s);
    }
    serve(&job);
    lever_control_poll(job.control, world->now_s);
    return &job;
}

void budget_job_lease(struct budget_job *job)
{
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        ports_free(&job->daemon_ends[gpu], &job->client_ends[gpu]);
        ports_join(&job->daemon_ends[gpu], &job->client_ends[gpu]);
        job->leases[gpu] = (struct lease){.daemon_context = &job->daemon_context};
        lease_group_add(job->control->leases, port_link(&job->client_ends[gpu]),
                        job->world->gpus[gpu].uuid, job->world->now_s);
    }
}

void budget_job_set_budget(struct budget_job *job, double budget_w)
{
    job->audit.earlier_w = job->audit.terms.budget_w;
    job->audit.changed_s = job->world->now_s;
    job->audit.terms.budget_w = budget_w;
    budget_policy_set_budget(&job->control->budget, budget_w);
}

void budget_job_grant(struct budget_job *job, int limit_w)
{
    job->power_cap = (struct power_cap){limit_w, (int)job->world->most_limit_w, false};
    for (int gpu = 0; gpu < job->control->leases->count; gpu++)
        job->control->leases->clients[gpu].terms.in_site = true;
}

void budget_job_finish(struct budget_job *job, double limit_w)
{
    lease_group_release(job->control->leases);
    serve(job);
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        assert_false(job->world->gpus[gpu].locked);
        assert_near(job->world->gpus[gpu].limit_w, limit_w, 0);
        ports_free(&job->daemon_ends[gpu], &job->client_ends[gpu]);
    }
    ports_free(&job->job_end, &job->session_end);
    virtual_summarise(job->virtual);
}

static void enforce_grant(struct budget_job *job)
{
    sim_lock(job->world);
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        int wanted_w = job->leases[gpu].wanted_limit_w, grant_w = job->power_cap.limit_w;
        int limit_w = wanted_w ? min_int(wanted_w, grant_w) : grant_w;

        if (job->world->gpus[gpu].limit_w != limit_w)
            sim_change_limit(job->world, &job->world->gpus[gpu], limit_w);
    }
    sim_unlock(job->world);
}

static void pass_slice(struct budget_job *job)
{
    machine_run_until(job->world, job->world->now_s + SLICE_S);
    budget_audit_follow(&job->audit, job->world);
    if (job->swings.window_s > 0)
        swing_audit_follow(&job->swings, job->world);
    if (job->session_hangs)
        lease_group_poll(job->control->leases, job->world->now_s);
    else
        virtual_poll(job->virtual);
    serve(job);
    if (job->grant_binds)
        enforce_grant(job);
}

void budget_job_idle(struct budget_job *job, double seconds)
{
    for (double until_s = job->world->now_s + seconds; job->world->now_s < until_s;)
        pass_slice(job);
}

void budget_job_launch(struct budget_job *job, int gpu, double seconds, double load)
{
    struct sim_world *world = job->world;
    struct sim_item item = {SIM_WORK, WS_SIM_BACKWARD, .seconds = seconds, .unfilled = 1 - load};

    sim_lock(world);
    for (int i = 0; i < world->gpu_count; i++)
        if (gpu == ALL_GPUS || gpu == i)
            sim_enqueue(world, &world->gpus[i], item);
    sim_unlock(world);
}

void budget_job_work(struct budget_job *job, int gpu, double seconds, double load)
{
    const struct sim_world *world = job->world;

    budget_job_launch(job, gpu, seconds, load);
    for (int i = 0; i < world->gpu_count; i++)
        while (world->gpus[i].retired < world->gpus[i].enqueued)
            pass_slice(job);
}

static void tell(struct budget_job *job, json_t *message)
{
    struct link session = port_link(&job->job_end);

    link_send(&session, message);
    assert_true(virtual_receive(job->virtual, &job->link));
    serve(job);
}

void budget_job_restart(struct budget_job *job)
{
    struct link session = port_link(&job->job_end);

    link_close(&session);
    assert_false(virtual_receive(job->virtual, &job->link));
    ports_free(&job->job_end, &job->session_end);
    ports_join(&job->job_end, &job->session_end);
}

void budget_job_note(struct budget_job *job, const char *phase, double tokens)
{
    tell(job, message_note(&(struct note){.gpu = "", .phase = phase, .work = {{tokens}}}));
}

struct batch_answer budget_job_begin_batch(struct budget_job *job, struct batch_shape own,
                                           bool served)
{
    struct link session = port_link(&job->job_end);
    struct batch_answer answer = {0};

    tell(job, message_batch(&(struct batch_call){++job->batches, own, 0, served}));
    for (json_t *message; link_receive(&session, &message) == ARRIVED; json_decref(message))
        if (message_type(message) == MESSAGE_SHAPE)
            assert_true(read_shape(message, &answer));
    assert_int_equal(answer.number, job->batches);
    budget_job_idle(job, answer.pause_s);
    return answer;
}

double budget_job_energy_j(struct budget_job *job)
{
    return true_energy_j(job->world);
}

int budget_job_count_warnings(const struct budget_job *job, const char *part)
{
    return count_warnings(&job->control->recorder->warnings, part);
}
