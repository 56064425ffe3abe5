#include "daemon/lookout.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/booking.h"

struct lookout {
    struct station *station;
    const struct landlord *landlord;
    bool opened;
    struct device device;
};

static void store_booking(const struct lookout *lookout, const struct gpu_view *view)
{
    struct booking booking = {view->billing.bills[0], view->readings.counter_j,
                              view->readings.counted_s};
    struct error error;

    if (!booking_store(&lookout->landlord->journal, lookout->device.uuid,
                       view->billing.booked ? &booking : NULL, &error))
        landlord_log(lookout->landlord, "a restart would lose a job's energy: %s", error.text);
}

static void resume_booking(const struct lookout *lookout)
{
    struct station *station = lookout->station;
    struct gpu_view *view = &station->view;
    struct booking booking;
    struct error error;
    enum lookup lookup =
        booking_load(&lookout->landlord->journal, lookout->device.uuid, &booking, &error);

    if (lookup == NOT_READ)
        landlord_log(lookout->landlord, "a job's energy so far is not known: %s", error.text);
    pthread_mutex_lock(&station->mutex);
    if (lookup == FOUND_RECORD && view->billing.count == 0) {
        view->billing = (struct billing){1, {booking.bill}, true};
        view->readings.counter_j = booking.counter_j;
        view->readings.counted_s = booking.counted_s;
    }
    pthread_mutex_unlock(&station->mutex);
}

static bool open_gpu(struct lookout *lookout, int index)
{
    const struct landlord *landlord = lookout->landlord;
    struct station *station = lookout->station;
    struct device *device = &lookout->device;
    char model[GPU_TEXT_SIZE];
    struct error unused; /* the worker meets the same, and reports it */

    if (!device_open_index(&landlord->nvml, (unsigned)index, device, &unused))
        return false;
    if (!landlord->is_private)
        resume_booking(lookout);
    if (device_read_model(device, model, &unused)) {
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
