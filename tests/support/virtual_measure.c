#include "support/virtual_measure.h"

#include <math.h>

#include "analysis/runs/event_file.h"
#include "analysis/runs/run_files.h"
#include "base/text.h"
#include "session/run_folder.h"

#define EPOCH_S 1.8e9
#define BURST_S 0.23

static void keep_quiet(const char *warning)
{
    (void)warning;
}

struct take *take_start(struct sim_world *world, double interval_s)
{
    return take_start_polling(world, interval_s, 0);
}

struct take *take_start_polling(struct sim_world *world, double interval_s, double poll_s)
{
    static struct take take;
    static struct visible_gpus visible_gpus;
    struct recorder_options options = {
        .interval_s = interval_s, .poll_s = poll_s, .epoch_s = EPOCH_S, .say = keep_quiet};
    struct run_folder folder;
    struct error error;

    arena_free(&take.arena);
    recording_free(&take.recording);
    memset(&take, 0, sizeof take);
    take.world = world;
    take.folder = scratch_path("take");
    take.sampled_s = -INFINITY;
    folder_remove(take.folder.text);
    assert_ok(visible_gpus_take(60, &visible_gpus, &error) &&
                  run_folder_reserve(&folder, take.folder.text, &error) &&
                  run_folder_open(&folder, (char *[]){"job", NULL}, &error),
              &error);
    options.power = run_folder_add_file(&folder, POWER_FILE, POWER_HEADING, &error);
    options.events = run_folder_add_file(&folder, EVENTS_FILE, "", &error);
    assert_ok(options.power && options.events, &error);
    recorder_open(&take.recorder, &options, &visible_gpus, world->now_s);
    take_poll(&take);
    return &take;
}

void take_poll(struct take *take)
{
    struct recorder *recorder = &take->recorder;
    double now_s = take->world->now_s;

    if (now_s - take->sampled_s < 0.999 * recorder->sensor_group.poll_s)
        return;
    for (; take->sensors_tried < recorder->gpu_count; take->sensors_tried++)
        take->opened[take->sensors_tried] =
            sensor_start(recorder->gpus[take->sensors_tried].sensor);
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        if (take->opened[gpu])
            sensor_poll(recorder->gpus[gpu].sensor, now_s);
    if (floor(now_s / RECORDER_PERIOD_S) > floor(take->sampled_s / RECORDER_PERIOD_S))
        recorder_tend(recorder, now_s);
    take->sampled_s = now_s;
}

static void launch_bursts(struct sim_world *world)
{
    sim_lock(world);
    for (int gpu = 0; gpu < world->gpu_count; gpu++)
        sim_enqueue(world, &world->gpus[gpu],
                    (struct sim_item){SIM_WORK, WS_SIM_FORWARD, .seconds = BURST_S});
    sim_unlock(world);
}

void take_run_until(struct take *take, double time_s, bool busy)
{
    struct sim_world *world = take->world;

    while (world->now_s < time_s) {
        double burst_s = (floor(world->now_s / (2 * BURST_S) + 1e-6) + 1) * 2 * BURST_S;
        double next_s = lesser(take->sampled_s + take->recorder.sensor_group.poll_s, time_s);

        machine_run_until(world, busy ? lesser(next_s, burst_s) : next_s);
        if (busy && burst_s <= next_s + 1e-6)
            launch_bursts(world);
        take_poll(take);
    }
}

bool take_finish(struct take *take)
{
    const struct power_stats_options options = {NAN, 2, {0.05, 1}, {NAN, NAN}};
    struct recorder *recorder = &take->recorder;
    struct error error;

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        sensor_finish(recorder->gpus[gpu].sensor);
    recorder_finish(recorder, take->world->now_s);
    recorder_free(recorder);
    for (int gpu = 0; gpu < take->world->gpu_count; gpu++)
        assert_int_equal(take->world->gpus[gpu].synchronisations, 0);

    assert_ok(events_read(take->folder.text, &take->event_totals, &take->warnings, &error), &error);
    if (!run_read_power(take->folder.text, &take->recording, &take->warnings, &error) ||
        !power_stats_make(&take->recording, &options, &take->arena, &take->power_stats,
                          &take->warnings, &error))
        return false;
    take->job = job_figures_find(&take->event_totals, &take->recording, &take->power_stats,
                                 &take->warnings);
    return true;
}

int count_warnings(const struct warnings *warnings, const char *part)
{
    int count = 0;

    for (int i = 0; i < warnings->count; i++)
        count += strstr(warnings->text[i], part) != NULL;
    return count;
}
