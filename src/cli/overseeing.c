#include "cli/overseeing.h"

#include <math.h>

#include "analysis/runs/run_files.h"
#include "base/clock.h"
#include "base/environment.h"
#include "cli/wrapper.h"
#include "daemon/client/requests.h"

#define AWAIT_POLL_S 0.002
#define FAREWELL_S 2

bool parse_gpus(const char *list, struct visible_gpus *visible_gpus, struct error *error)
{
    for (struct item gpu; list_next(&list, &gpu);) {
        bool is_number = *gpu.text && !gpu.text[strspn(gpu.text, "0123456789")];

        if (visible_gpus->count == VISIBLE_GPUS_MAX ||
            !(is_number || text_starts_with(gpu.text, "GPU-")) ||
            !TEXT_COPY(visible_gpus->names[visible_gpus->count], gpu.text))
            return refuse(error,
                          "--gpus \"%s\" is no GPU (write 2,3 or UUIDs, as nvidia-smi -L does)",
                          gpu.text);
        visible_gpus->count++;
    }
    return true;
}

bool oversight_prepare(struct oversight *oversight, struct oversight_options options,
                       struct error *error)
{
    static const double long_windows_s[] = {30, 300};
    struct watch *watch = oversight->watch;
    struct power_stats_options *wanted = &watch->wanted;
    bool was_root;

    watch->interval_s = LIVE_JOB_PERIOD_S;
    *wanted = (struct power_stats_options){
        NAN, 1, {greater(options.window_s, LIVE_JOB_PERIOD_S)}, {NAN, NAN}};
    for (int i = 0; i < COUNT_OF(long_windows_s); i++)
        if (long_windows_s[i] > options.window_s)
            wanted->windows_s[wanted->window_count++] = long_windows_s[i];
    if ((options.gpus && !parse_gpus(options.gpus, &watch->more_gpus, error)) ||
        !become_sudo_user(&was_root, error) ||
        !watch_reserve(watch, options.output, options.html, error))
        return false;
    if (was_root)
        say_who_runs_job(SUDO_OPTION_ADVICE);
    oversight->control.recorder = &watch->recorder;
    name_run(oversight->control.leases.run);
    if (!options.needs_daemon || !find_daemon(&oversight->daemon, was_root, options.sudo,
                                              &oversight->socket, &oversight->no_control_reason))
        *oversight->socket.text = '\0';
    return true;
}

static bool lease_all(struct oversight *oversight, struct error *error)
{
    struct recorder *recorder = oversight->control.recorder;
    struct lease_group *lease_group = &oversight->control.leases;

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        if (status.state == SENSOR_SPARE)
            continue;
        if (status.state != SENSOR_RUNNING)
            return fail(error, "GPU %s cannot be read", recorder->gpus[gpu].sensor->name);

        struct link daemon = channel_dial(&oversight->channels[lease_group->count],
                                          oversight->socket.text, DAEMON_MESSAGE_LIMIT, error);
        if (!daemon.self)
            return false;
        lease_group_add(lease_group, daemon, status.uuid, clock_now_s());
    }
    return true;
}

/* The named GPUs come last. If the job sees all of them anyway, they are spares. */
static bool can_read_named(const struct oversight *oversight)
{
    const struct recorder *recorder = oversight->control.recorder;
    int named = oversight->watch->more_gpus.count;

    for (int gpu = max_int(recorder->gpu_count - named, 0); gpu < recorder->gpu_count; gpu++)
        if (sensor_status(recorder->gpus[gpu].sensor).state == SENSOR_FAILED)
            return false;
    return named > 0;
}

static void await_daemon(struct lever_control *control)
{
    lever_control_poll(control, clock_now_s());
    while (lease_group_is_waiting(&control->leases)) {
        clock_sleep(AWAIT_POLL_S);
        lever_control_poll(control, clock_now_s());
    }
}

void oversight_start(struct oversight *oversight, struct lever_control_options options)
{
    struct lever_control *control = &oversight->control;
    struct error error;

    options.knows_server = can_read_named(oversight);
    lever_control_open(control, &oversight->watch->recorder, options);
    control->recorder->observer =
        (struct observer){control, lever_control_event, lever_control_batch};
    if (oversight->watch->steers) {
        control->turns = run_folder_add_file(&oversight->watch->folder, TURNS_FILE, "", &error);
        if (!control->turns)
            recorder_warn(control->recorder, "turns are not recorded", error.text);
    }
    if (*oversight->socket.text && !lease_all(oversight, &oversight->no_control_reason))
        lease_group_release(&control->leases);
    if (*oversight->no_control_reason.text)
        recorder_warn(control->recorder, "clocks and power limits are left alone",
                      oversight->no_control_reason.text);
    await_daemon(control); /* for the leases */
    await_daemon(control); /* and for the settings that follow from their ranges */
}

void oversight_check(struct oversight *oversight)
{
    struct error error;

    if (!private_daemon_check(&oversight->daemon, &error))
        recorder_warn(oversight->control.recorder, "wattshedd has died", error.text);
}

/* Closing a lease restores its GPU, but the next command should find that done already. */
void oversight_stop(struct oversight *oversight)
{
    struct lever_control *control = &oversight->control;
    double until_s = clock_now_s() + FAREWELL_S;
    struct error error;

    while (lease_group_poll(&control->leases, (struct gpu_settings){0}, clock_now_s(), &error) &&
           lease_group_is_waiting(&control->leases) && clock_now_s() < until_s)
        clock_sleep(AWAIT_POLL_S);
    lease_group_release(&control->leases);
    if (control->turns)
        fclose(control->turns);
    if (!private_daemon_stop(&oversight->daemon, &error))
        say("warning: %s", error.text);
}
