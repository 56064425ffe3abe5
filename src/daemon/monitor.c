#include "daemon/monitor.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define CLOCK_PERIOD_S 0.025 /* short enough to catch a throttled job in its lighter passes */

static void store_bill(const struct gpu_state *gpu, const struct device *device,
                       const struct gpu_view *view)
{
    struct stored_bill stored = {view->billing.bills[0], view->readings.counter.value_j,
                                 view->readings.counter.changed_s};
    struct error error;

    if (!bill_store(&gpu->context->journal, device->uuid, view->billing.allocated ? &stored : NULL,
                    &error))
        daemon_log(gpu->context, "a restart would lose a job's energy: %s", error.text);
}

static void resume_bill(struct gpu_state *gpu, const struct device *device)
{
    struct gpu_view *view = &gpu->view;
    struct stored_bill stored;
    struct error error;
    enum lookup lookup = bill_load(&gpu->context->journal, device->uuid, &stored, &error);

    if (lookup == NOT_READ)
        daemon_log(gpu->context, "a job's energy so far is not known: %s", error.text);
    pthread_mutex_lock(&gpu->mutex);
    if (lookup == FOUND_RECORD && view->billing.count == 0) {
        view->billing = (struct billing){1, {stored.bill}, true};
        view->readings.counter.value_j = stored.counter_j;
        view->readings.counter.changed_s = stored.counted_s;
    }
    pthread_mutex_unlock(&gpu->mutex);
}

static bool open_gpu(struct gpu_state *gpu, struct device *device)
{
    const struct daemon_context *context = gpu->context;
    char model[GPU_TEXT_SIZE];
    struct error unused; /* the worker has the same failure, and reports it */

    if (!device_open_index(&context->driver, (unsigned)gpu->view.index, device, &unused))
        return false;
    if (device_read_model(device, model, &unused)) {
        text_make_printable(model);
        pthread_mutex_lock(&gpu->mutex);
        TEXT_COPY(gpu->view.model, model);
        pthread_mutex_unlock(&gpu->mutex);
    }
    return true;
}

static void update_processes(struct gpu_state *gpu, const struct device *device)
{
    struct gpu_processes processes;

    processes_find(device, clock_now_s(), &processes);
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

static void read_sensors(struct gpu_state *gpu, const struct device *device)
{
    struct gpu_view *view = &gpu->view, copy;
    struct gpu_sample sample;
    struct error error;

    device_sample(device, SAMPLE_ALL & ~SAMPLE_UTILISATION, clock_now_s(), &sample, &error);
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
        store_bill(gpu, device, &copy);
}

/* Waits until a full reading is due or wanted, with the mutex held. `device` may be NULL. */
static void watch_clocks_until(struct gpu_state *gpu, const struct device *device, double due_s)
{
    while (!gpu->closing && !gpu->reading_wanted && clock_now_s() < due_s) {
        bool watches = device && gpu->watches_clocks;

        thread_wait(&gpu->changed, &gpu->mutex,
                    watches ? lesser(due_s, clock_now_s() + CLOCK_PERIOD_S) : due_s);
        if (!watches)
            continue;
        pthread_mutex_unlock(&gpu->mutex);
        struct clock_reading reading = device_read_clocks(device, clock_now_s());
        pthread_mutex_lock(&gpu->mutex);
        gpu->clocks = reading;
        gpu_state_wake(gpu);
    }
}

void *monitor_run(void *state)
{
    struct gpu_state *gpu = state;
    struct device device = {0};
    bool opened = false, resumed = false;

    pthread_mutex_lock(&gpu->mutex);
    while (!gpu->closing || (opened && gpu->bill_changed)) {
        double due_s = clock_now_s() + gpu->context->config.interval_s;
        bool bills = gpu->bills_jobs, wanted = bills || gpu->view.work.lease.held;

        gpu->reading_wanted = false;
        pthread_mutex_unlock(&gpu->mutex);
        opened = opened || (wanted && open_gpu(gpu, &device));
        if (bills && opened && !resumed)
            resume_bill(gpu, &device);
        resumed = bills && opened;
        if (wanted && opened)
            update_processes(gpu, &device);
        if (bills && opened)
            read_sensors(gpu, &device);

        pthread_mutex_lock(&gpu->mutex);
        watch_clocks_until(gpu, opened ? &device : NULL, due_s);
    }
    pthread_mutex_unlock(&gpu->mutex);
    return NULL;
}
