#include "support/virtual_budget.h"

#include <string.h>

#include "base/text.h"
#include "rank/messages.h"
#include "site/live/site_messages.h"

#define SLICE_S 0.005

static void serve(struct stage *stage)
{
    for (int gpu = 0; gpu < stage->world->gpu_count; gpu++) {
        struct link client = port_link(&stage->daemon_ends[gpu]);
        enum arrival arrival;
        struct error error;
        json_t *request;

        while ((arrival = link_receive(&client, &request)) == ARRIVED) {
            link_send(&client, message_type(request) == MESSAGE_CLAIMS
                                   ? message_power_cap(stage->power_cap)
                                   : lease_answer(&stage->leases[gpu], request));
            json_decref(request);
        }
        if (arrival == LINK_ENDED)
            assert_ok(lease_end(&stage->leases[gpu], &error), &error);
    }
}

struct stage *stage_start(struct sim_world *world, bool privileged,
                          struct lever_control_options options)
{
    static struct stage stage;
    struct path runtime = scratch_path("runtime");
    struct error error;

    memset(&stage, 0, sizeof stage);
    stage.world = world;
    stage.take = take_start(world, LIVE_JOB_PERIOD_S);
    lever_control_open(&stage.control, &stage.take->recorder, options);
    stage.take->recorder.observer =
        (struct observer){&stage.control, lever_control_event, lever_control_batch};
    TEXT_COPY(stage.control.leases.run, "virtual");
    folder_remove(runtime.text);
    assert_ok(driver_start(&stage.daemon_context.driver, &error) &&
                  journal_open(runtime.text, &stage.daemon_context.journal, &error),
              &error);
    ports_join(&stage.job_end, &stage.recorder_end);
    stage.job = port_link(&stage.recorder_end);
    for (int gpu = 0; gpu < world->gpu_count; gpu++) {
        stage.leases[gpu].daemon_context = &stage.daemon_context;
        ports_join(&stage.daemon_ends[gpu], &stage.client_ends[gpu]);
        if (privileged)
            lease_group_add(&stage.control.leases, port_link(&stage.client_ends[gpu]),
                            world->gpus[gpu].uuid, world->now_s);
    }
    serve(&stage);
    lever_control_poll(&stage.control, world->now_s);
    return &stage;
}

void stage_grant(struct stage *stage, int limit_w)
{
    stage->power_cap = (struct power_cap){limit_w, (int)stage->world->most_limit_w, false};
    for (int gpu = 0; gpu < stage->control.leases.count; gpu++)
        stage->control.leases.clients[gpu].terms.in_site = true;
}

void stage_finish(struct stage *stage, double limit_w)
{
    lease_group_release(&stage->control.leases);
    serve(stage);
    for (int gpu = 0; gpu < stage->world->gpu_count; gpu++) {
        assert_false(stage->world->gpus[gpu].locked);
        assert_near(stage->world->gpus[gpu].limit_w, limit_w, 0);
        ports_free(&stage->daemon_ends[gpu], &stage->client_ends[gpu]);
    }
    ports_free(&stage->job_end, &stage->recorder_end);
    take_finish(stage->take);
}

static void pass_slice(struct stage *stage)
{
    double sampled_s = stage->take->sampled_s;

    machine_run_until(stage->world, stage->world->now_s + SLICE_S);
    take_poll(stage->take);
    if (stage->take->sampled_s > sampled_s)
        lever_control_tick(&stage->control, stage->world->now_s);
    serve(stage);
}

void stage_idle(struct stage *stage, double seconds)
{
    for (double until_s = stage->world->now_s + seconds; stage->world->now_s < until_s;)
        pass_slice(stage);
}

void stage_work(struct stage *stage, int gpu, double seconds, double load)
{
    struct sim_world *world = stage->world;
    struct sim_item item = {SIM_WORK, WS_SIM_BACKWARD, .seconds = seconds, .unfilled = 1 - load};

    sim_lock(world);
    for (int i = 0; i < world->gpu_count; i++)
        if (gpu == ALL_GPUS || gpu == i)
            sim_enqueue(world, &world->gpus[i], item);
    sim_unlock(world);
    for (int i = 0; i < world->gpu_count; i++)
        while (world->gpus[i].retired < world->gpus[i].enqueued)
            pass_slice(stage);
}

static void tell(struct stage *stage, json_t *message)
{
    struct link recorder = port_link(&stage->job_end);

    link_send(&recorder, message);
    assert_true(recorder_hear(stage->control.recorder, &stage->job, stage->world->now_s));
    serve(stage);
}

void stage_restart_job(struct stage *stage)
{
    struct link recorder = port_link(&stage->job_end);

    link_close(&recorder);
    assert_false(recorder_hear(stage->control.recorder, &stage->job, stage->world->now_s));
    ports_free(&stage->job_end, &stage->recorder_end);
    ports_join(&stage->job_end, &stage->recorder_end);
}

void stage_note(struct stage *stage, const char *phase, double tokens)
{
    tell(stage, message_note(&(struct note){.gpu = "", .phase = phase, .tokens = tokens}));
}

struct batch_answer stage_begin_batch(struct stage *stage, struct batch_shape own, bool served)
{
    struct link recorder = port_link(&stage->job_end);
    struct batch_answer answer = {0};

    tell(stage, message_batch(&(struct batch_call){++stage->batches, own, 0, served}));
    for (json_t *message; link_receive(&recorder, &message) == ARRIVED; json_decref(message))
        if (message_type(message) == MESSAGE_SHAPE)
            assert_true(read_shape(message, &answer));
    assert_int_equal(answer.number, stage->batches);
    stage_idle(stage, answer.pause_s);
    return answer;
}

double stage_energy_j(struct stage *stage)
{
    double energy_j = 0;

    sim_lock(stage->world);
    for (int gpu = 0; gpu < stage->world->gpu_count; gpu++) {
        sim_refresh(stage->world, &stage->world->gpus[gpu]);
        energy_j += stage->world->gpus[gpu].energy_j;
    }
    sim_unlock(stage->world);
    return energy_j;
}

int stage_count_warnings(const struct stage *stage, const char *part)
{
    return count_warnings(&stage->control.recorder->warnings, part);
}
