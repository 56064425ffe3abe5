#include "cli/overseeing.h"

#include <math.h>

#include "base/clock.h"
#include "cli/wrapper.h"
#include "formats/run_files.h"
#include "wire/places.h"
#include "wire/requests.h"

#define AWAIT_POLL_S 0.002
#define FAREWELL_S 2

bool parse_gpus(const char *list, struct census *census, struct error *error)
{
    for (struct item gpu; list_next(&list, &gpu);) {
        bool is_number = *gpu.text && !gpu.text[strspn(gpu.text, "0123456789")];

        if (census->count == CENSUS_MAX || !(is_number || text_starts_with(gpu.text, "GPU-")) ||
            !TEXT_COPY(census->names[census->count], gpu.text))
            return refuse(error,
                          "--gpus \"%s\" is no GPU (write 2,3 or UUIDs, as nvidia-smi -L does)",
                          gpu.text);
        census->count++;
    }
    return true;
}

bool oversight_prepare(struct oversight *oversight, struct oversight_options options,
                       struct error *error)
{
    static const double long_windows_s[] = {30, 300};
    struct watch *watch = oversight->watch;
    struct survey_options *wanted = &watch->wanted;
    bool was_root;

    watch->interval_s = HARNESS_PERIOD_S;
    *wanted =
        (struct survey_options){NAN, 1, {greater(options.window_s, HARNESS_PERIOD_S)}, {NAN, NAN}};
    for (int i = 0; i < COUNT_OF(long_windows_s); i++)
        if (long_windows_s[i] > options.window_s)
            wanted->windows_s[wanted->window_count++] = long_windows_s[i];
    if ((options.gpus && !parse_gpus(options.gpus, &watch->more_gpus, error)) ||
        !become_sudo_user(&was_root, error) ||
        !watch_reserve(watch, options.output, options.html, error))
        return false;
    if (was_root)
        say_who_runs_job(SUDO_OPTION_ADVICE);
    oversight->harness.recorder = &watch->recorder;
    name_run(oversight->harness.yoke.run);
    if (!options.needs_daemon || !find_daemon(&oversight->daemon, was_root, options.sudo,
                                              &oversight->socket, &oversight->handicap))
        *oversight->socket.text = '\0';
    return true;
}

static bool lease_all(struct oversight *oversight, struct error *error)
{
    struct recorder *recorder = oversight->harness.recorder;
    struct yoke *yoke = &oversight->harness.yoke;

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        if (status.state == SENSOR_SPARE)
            continue;
        if (status.state != SENSOR_RUNNING)
            return fail(error, "GPU %s cannot be read", recorder->gpus[gpu].sensor->name);

        struct link daemon = channel_dial(&oversight->channels[yoke->count], oversight->socket.text,
                                          DAEMON_MESSAGE_LIMIT, error);
        if (!daemon.self)
            return false;
        yoke_add(yoke, daemon, status.uuid, clock_now_s());
    }
    return true;
}

/* The named GPUs come last. If the job sees all of them anyway, they are spares. */
static bool can_read_named(const struct oversight *oversight)
{
    const struct recorder *recorder = oversight->harness.recorder;
    int named = oversight->watch->more_gpus.count;

    for (int gpu = max_int(recorder->gpu_count - named, 0); gpu < recorder->gpu_count; gpu++)
        if (sensor_status(recorder->gpus[gpu].sensor).state == SENSOR_FAILED)
            return false;
    return named > 0;
}

void oversight_start(struct oversight *oversight)
{
    struct harness *harness = &oversight->harness;
    struct error error;

    harness->knows_server = can_read_named(oversight);
    if (oversight->watch->steers) {
        harness->turns = run_folder_add_file(&oversight->watch->folder, TURNS_FILE, "", &error);
        if (!harness->turns)
            recorder_warn(harness->recorder, "turns are not recorded", error.text);
    }
    if (*oversight->socket.text && !lease_all(oversight, &oversight->handicap))
        yoke_release(&harness->yoke);
    if (*oversight->handicap.text)
        recorder_warn(harness->recorder, "clocks and power limits are left alone",
                      oversight->handicap.text);
    oversight_await(oversight);
}

void oversight_await(struct oversight *oversight)
{
    struct harness *harness = &oversight->harness;

    for (; yoke_is_waiting(&harness->yoke); clock_sleep(AWAIT_POLL_S))
        harness_pull(harness, clock_now_s());
}

void oversight_check(struct oversight *oversight)
{
    struct error error;

    if (!private_daemon_check(&oversight->daemon, &error))
        recorder_warn(oversight->harness.recorder, "wattshedd has died", error.text);
}

/* Closing a lease restores its GPU, but the next command should find that done already. */
void oversight_stop(struct oversight *oversight)
{
    struct harness *harness = &oversight->harness;
    double until_s = clock_now_s() + FAREWELL_S;
    struct error error;

    while (yoke_poll(&harness->yoke, (struct reins){0}, clock_now_s(), &error) &&
           yoke_is_waiting(&harness->yoke) && clock_now_s() < until_s)
        clock_sleep(AWAIT_POLL_S);
    yoke_release(&harness->yoke);
    if (harness->turns)
        fclose(harness->turns);
    if (!private_daemon_stop(&oversight->daemon, &error))
        say("warning: %s", error.text);
}
