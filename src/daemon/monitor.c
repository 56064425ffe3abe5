#include "daemon/monitor.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/booking.h"

struct monitor {
    struct gpu_state *gpu_state;
    const struct daemon_context *daemon_context;
    bool opened;
    struct device device;
};

static void store_booking(const struct monitor *monitor, const struct gpu_view *view)
{
    struct booking booking = {view->billing.bills[0], view->readings.counter.value_j,
                              view->readings.counter.changed_s};
    struct error error;

    if (!booking_store(&monitor->daemon_context->journal, monitor->device.uuid,
                       view->billing.booked ? &booking : NULL, &error))
        daemon_context_log(monitor->daemon_context, "a restart would lose a job's energy: %s",
                           error.text);
}

static void resume_booking(const struct monitor *monitor)
{
    struct gpu_state *gpu_state = monitor->gpu_state;
    struct gpu_view *view = &gpu_state->view;
    struct booking booking;
    struct error error;
    enum lookup lookup =
        booking_load(&monitor->daemon_context->journal, monitor->device.uuid, &booking, &error);

    if (lookup == NOT_READ)
        daemon_context_log(monitor->daemon_context, "a job's energy so far is not known: %s",
                           error.text);
    pthread_mutex_lock(&gpu_state->mutex);
    if (lookup == FOUND_RECORD && view->billing.count == 0) {
        view->billing = (struct billing){1, {booking.bill}, true};
        view->readings.counter.value_j = booking.counter_j;
        view->readings.counter.changed_s = booking.counted_s;
    }
    pthread_mutex_unlock(&gpu_state->mutex);
}

static bool open_gpu(struct monitor *monitor, int index)
{
    const struct daemon_context *daemon_context = monitor->daemon_context;
    struct gpu_state *gpu_state = monitor->gpu_state;
    struct device *device = &monitor->device;
    char model[GPU_TEXT_SIZE];
    struct error unused; /* the worker meets the same, and reports it */

    if (!device_open_index(&daemon_context->nvml, (unsigned)index, device, &unused))
        return false;
    if (!daemon_context->is_private)
        resume_booking(monitor);
    if (device_read_model(device, model, &unused)) {
        text_make_printable(model);
        pthread_mutex_lock(&gpu_state->mutex);
        TEXT_COPY(gpu_state->view.model, model);
        pthread_mutex_unlock(&gpu_state->mutex);
    }
    return true;
}

static void watch_tenants(struct monitor *monitor)
{
    struct gpu_state *gpu_state = monitor->gpu_state;
    struct tenants tenants;

    tenants_find(&monitor->device, clock_now_s(), &tenants);
    pthread_mutex_lock(&gpu_state->mutex);
    gpu_state->view.tenants = tenants;
    bool leased = gpu_state->view.work.tenure.held;
    pthread_mutex_unlock(&gpu_state->mutex);
    if (leased)
        gpu_state_ring(gpu_state);
}

/* A GPU's energy cannot be split between jobs that share it, so then none is charged. */
static const struct owner *find_user(const struct gpu_view *view)
{
    if (view->tenants.count)
        return view->tenants.several_owners ? NULL : &view->tenants.first;
    return view->work.tenure.held ? &view->work.tenure.owner : NULL;
}

static void read_sensors(struct monitor *monitor)
{
    struct gpu_state *gpu_state = monitor->gpu_state;
    struct gpu_view *view = &gpu_state->view, copy;
    struct gpu_sample sample;
    struct error error;

    device_sample(&monitor->device, SAMPLE_ALL & ~SAMPLE_UTILISATION, clock_now_s(), &sample,
                  &error);
    pthread_mutex_lock(&gpu_state->mutex);
    TEXT_COPY(view->readings.fault.text, sample_has_energy(&sample) ? "" : error.text);
    bool was_booked = view->billing.booked;
    billing_charge(&view->billing, find_user(view), readings_add(&view->readings, &sample),
                   sample.at_s);
    bool rebooked = gpu_state->booking_changed || view->billing.booked != was_booked;
    gpu_state->booking_changed = false;
    copy = *view;
    pthread_cond_broadcast(&gpu_state->changed);
    pthread_mutex_unlock(&gpu_state->mutex);
    if (rebooked)
        store_booking(monitor, &copy);
}

void monitor_run(struct gpu_state *gpu_state)
{
    struct monitor monitor = {.gpu_state = gpu_state, .daemon_context = gpu_state->daemon_context};
    bool is_private = monitor.daemon_context->is_private;

    pthread_mutex_lock(&gpu_state->mutex);
    while (!gpu_state->closing || (monitor.opened && gpu_state->booking_changed)) {
        double due_s = clock_now_s() + monitor.daemon_context->config.interval_s;
        bool wanted = !is_private || gpu_state->view.work.tenure.held;
        int index = gpu_state->view.index;

        gpu_state->reading_wanted = false;
        pthread_mutex_unlock(&gpu_state->mutex);
        monitor.opened = monitor.opened || (wanted && open_gpu(&monitor, index));
        if (wanted && monitor.opened)
            watch_tenants(&monitor);
        if (!is_private && monitor.opened)
            read_sensors(&monitor);

        pthread_mutex_lock(&gpu_state->mutex);
        while (!gpu_state->closing && !gpu_state->reading_wanted && clock_now_s() < due_s)
            thread_wait(&gpu_state->changed, &gpu_state->mutex, due_s);
    }
    pthread_mutex_unlock(&gpu_state->mutex);
}
