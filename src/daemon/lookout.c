#include "daemon/lookout.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

struct lookout {
    struct station *station;
    const struct landlord *landlord;
    bool opened;
    struct device device;
    struct path booking_file;
};

/*
 * A booking outlives the daemon in a file, along with the counter's reading at the time. The next
 * daemon counts on from that, so a restart costs a Slurm job none of its energy.
 */
static void store_booking(const struct lookout *lookout, const struct gpu_view *view)
{
    const struct readings *readings = &view->readings;
    struct error error;

    if (!view->billing.booked)
        unlink(lookout->booking_file.text);
    else if (!journal_write(&lookout->landlord->journal, lookout->booking_file.text,
                            json_pack("{so so? sf}", "bill", json_of_bill(view->billing.bills),
                                      "counter_j", json_real(readings->counter_j), "counted_s",
                                      readings->counted_s),
                            &error))
        landlord_log(lookout->landlord, "a restart would lose a job's energy: %s", error.text);
}

static void resume_booking(const struct lookout *lookout)
{
    struct station *station = lookout->station;
    struct gpu_view *view = &station->view;
    struct error error;
    struct bill bill;
    json_t *record;

    if (journal_read(&lookout->landlord->journal, lookout->booking_file.text, &record, &error) ==
        NOT_READ)
        landlord_log(lookout->landlord, "a job's energy so far is not known: %s", error.text);
    const json_t *counter = json_object_get(record, "counter_j");

    pthread_mutex_lock(&station->mutex);
    if (view->billing.count == 0 && bill_from_json(json_object_get(record, "bill"), &bill)) {
        bill.whole &= json_is_number(counter);
        view->billing = (struct billing){1, {bill}, true};
        view->readings.counter_j = json_is_number(counter) ? json_number_value(counter) : NAN;
        view->readings.counted_s = json_number_value(json_object_get(record, "counted_s"));
    }
    pthread_mutex_unlock(&station->mutex);
    json_decref(record);
}

static bool open_gpu(struct lookout *lookout, int index)
{
    const struct landlord *landlord = lookout->landlord;
    struct station *station = lookout->station;
    struct device *device = &lookout->device;
    char model[GPU_TEXT_SIZE];
    struct error unused; /* the worker meets the same, and reports it */

    if (!device_open_index(&landlord->nvml, (unsigned)index, device, &unused) ||
        !journal_path(&landlord->journal, device->uuid, ".job", &lookout->booking_file, &unused))
        return false;
    if (!landlord->is_private)
        resume_booking(lookout);
    if (NVML_CALL(&landlord->nvml, &unused, nvmlDeviceGetName, device->handle, model,
                  sizeof model)) {
        text_make_printable(model);
        pthread_mutex_lock(&station->mutex);
        TEXT_COPY(station->view.model, model);
        pthread_mutex_unlock(&station->mutex);
    }
    return true;
}

static void watch_tenants(struct lookout *lookout)
{
    struct station *station = lookout->station;
    struct tenants tenants;

    tenants_find(&lookout->device, clock_now_s(), &tenants);
    pthread_mutex_lock(&station->mutex);
    station->view.tenants = tenants;
    bool leased = station->view.work.tenure.held;
    pthread_mutex_unlock(&station->mutex);
    if (leased)
        station_ring(station);
}

/* A GPU's energy cannot be split between jobs that share it, so then none is charged. */
static const struct owner *find_user(const struct gpu_view *view)
{
    if (view->tenants.count)
        return view->tenants.several_owners ? NULL : &view->tenants.first;
    return view->work.tenure.held ? &view->work.tenure.owner : NULL;
}

static void read_sensors(struct lookout *lookout)
{
    struct station *station = lookout->station;
    struct gpu_view *view = &station->view, copy;
    struct snapshot snapshot;

    snapshot_take(&lookout->device, clock_now_s(), &snapshot);
    pthread_mutex_lock(&station->mutex);
    bool was_booked = view->billing.booked;
    billing_charge(&view->billing, find_user(view), readings_add(&view->readings, &snapshot),
                   snapshot.at_s);
    bool rebooked = station->booking_changed || view->billing.booked != was_booked;
    station->booking_changed = false;
    copy = *view;
    pthread_cond_broadcast(&station->changed);
    pthread_mutex_unlock(&station->mutex);
    if (rebooked)
        store_booking(lookout, &copy);
}

void lookout_run(struct station *station)
{
    struct lookout lookout = {.station = station, .landlord = station->landlord};
    bool is_private = lookout.landlord->is_private;

    pthread_mutex_lock(&station->mutex);
    while (!station->closing || (lookout.opened && station->booking_changed)) {
        double due_s = clock_now_s() + lookout.landlord->config.interval_s;
        bool wanted = !is_private || station->view.work.tenure.held;
        int index = station->view.index;

        station->reading_wanted = false;
        pthread_mutex_unlock(&station->mutex);
        lookout.opened = lookout.opened || (wanted && open_gpu(&lookout, index));
        if (wanted && lookout.opened)
            watch_tenants(&lookout);
        if (!is_private && lookout.opened)
            read_sensors(&lookout);

        pthread_mutex_lock(&station->mutex);
        while (!station->closing && !station->reading_wanted && clock_now_s() < due_s)
            thread_wait(&station->changed, &station->mutex, due_s);
    }
    pthread_mutex_unlock(&station->mutex);
}
