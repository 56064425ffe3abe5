#include "daemon/monitor.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/billing.h"

struct monitor {
    struct gpu_state *gpu;
    const struct daemon_context *context;
    bool opened;
    struct device device;
};

static void store_bill(const struct monitor *monitor, const struct gpu_view *view)
{
    struct stored_bill stored = {view->billing.bills[0], view->readings.counter.value_j,
                                 view->readings.counter.changed_s};
    struct error error;

    if (!bill_store(&monitor->context->journal, monitor->device.uuid,
                    view->billing.allocated ? &stored : NULL, &error))
        daemon_log(monitor->context, "a restart would lose a job's energy: %s", error.text);
}

static void resume_bill(const struct monitor *monitor)
{
    struct gpu_state *gpu = monitor->gpu;
    struct gpu_view *view = &gpu->view;
    struct stored_bill stored;
    struct error error;
    enum lookup lookup =
        bill_load(&monitor->context->journal, monitor->device.uuid, &stored, &error);

    if (lookup == NOT_READ)
        daemon_log(monitor->context, "a job's energy so far is not known: %s", error.text);
    pthread_mutex_lock(&gpu->mutex);
    if (lookup == FOUND_RECORD && view->billing.count == 0) {
        view->billing = (struct billing){1, {stored.bill}, true};
        view->readings.counter.value_j = stored.counter_j;
        view->readings.counter.changed_s = stored.counted_s;
    }
    pthread_mutex_unlock(&gpu->mutex);
}

static bool open_gpu(struct monitor *monitor, int index)
{
    const struct daemon_context *context = monitor->context;
    struct gpu_state *gpu = monitor->gpu;
    struct device *device = &monitor->device;
    char model[GPU_TEXT_SIZE];
    struct error unused; /* the worker meets the same, and reports it */

    if (!device_open_index(&context->driver, (unsigned)index, device, &unused))
        return false;
    if (!context->is_private)
        resume_bill(monitor);
    if (device_read_model(device, model, &unused)) {
        text_make_printable(model);
        pthread_mutex_lock(&gpu->mutex);
        TEXT_COPY(gpu->view.model, model);
        pthread_mutex_unlock(&gpu->mutex);
    }
    return true;
}

static void update_processes(struct monitor *monitor)
{
    struct gpu_state *gpu = monitor->gpu;
    struct gpu_processes processes;

    processes_find(&monitor->device, clock_now_s(), &processes);
    pthread_mutex_lock(&gpu->mutex);
    gpu->view.processes = processes;
    bool leased = gpu->view.work.lease.held;
    pthread_mutex_unlock(&gpu->mutex);
    if (leased)
        gpu_state_wake(gpu);
}

/* A GPU's energy cannot be split between jobs that share it, so then none is charged. */
static const struct owner *find_user(const struct gpu_view *view)
{
    if (view->processes.count)
        return view->processes.several_owners ? NULL : &view->processes.first;
    return view->work.lease.held ? &view->work.lease.owner : NULL;
}

static void read_sensors(struct monitor *monitor)
{
    struct gpu_state *gpu = monitor->gpu;
    struct gpu_view *view = &gpu->view, copy;
    struct gpu_sample sample;
    struct error error;

    device_sample(&monitor->device, SAMPLE_ALL & ~SAMPLE_UTILISATION, clock_now_s(), &sample,
                  &error);
    pthread_mutex_lock(&gpu->mutex);
    TEXT_COPY(view->readings.fault.text, sample_has_energy(&sample) ? "" : error.text);
    bool was_allocated = view->billing.allocated;
    billing_charge(&view->billing, find_user(view), readings_add(&view->readings, &sample),
                   sample.at_s);
    bool must_store = gpu->bill_changed || view->billing.allocated != was_allocated;
    gpu->bill_changed = false;
    copy = *view;
    pthread_cond_broadcast(&gpu->changed);
    pthread_mutex_unlock(&gpu->mutex);
    if (must_store)
        store_bill(monitor, &copy);
}

void monitor_run(struct gpu_state *gpu)
{
    struct monitor monitor = {.gpu = gpu, .context = gpu->context};
    bool is_private = monitor.context->is_private;

    pthread_mutex_lock(&gpu->mutex);
    while (!gpu->closing || (monitor.opened && gpu->bill_changed)) {
        double due_s = clock_now_s() + monitor.context->config.interval_s;
        bool wanted = !is_private || gpu->view.work.lease.held;
        int index = gpu->view.index;

        gpu->reading_wanted = false;
        pthread_mutex_unlock(&gpu->mutex);
        monitor.opened = monitor.opened || (wanted && open_gpu(&monitor, index));
        if (wanted && monitor.opened)
            update_processes(&monitor);
        if (!is_private && monitor.opened)
            read_sensors(&monitor);

        pthread_mutex_lock(&gpu->mutex);
        while (!gpu->closing && !gpu->reading_wanted && clock_now_s() < due_s)
            thread_wait(&gpu->changed, &gpu->mutex, due_s);
    }
    pthread_mutex_unlock(&gpu->mutex);
}
