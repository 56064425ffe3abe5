#include "daemon/station.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "wire/message.h"

#define MOMENT_S 0.1

bool station_open(struct station *station, const struct landlord *landlord, int index, double now_s,
                  struct error *error)
{
    *station = (struct station){
        .landlord = landlord,
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .view = {.index = index, .work.posted_s = now_s},
    };
    thread_init_condition(&station->changed);
    readings_open(&station->view.readings, now_s);
    return station->bell >= 0 || fail(error, "cannot make an event: %s", strerror(errno));
}

void station_share(struct station *station, int gpu_count)
{
    station->safe_w = station->landlord->config.site.safe_w / gpu_count;
    station->view.permit = (struct permit){.granted_w = station->safe_w, .safe_w = station->safe_w};
}

void station_resume(struct station *station, int fallback_w)
{
    pthread_mutex_lock(&station->mutex);
    if (!station->granted)
        station->view.permit.granted_w = min_int(fallback_w, station->safe_w);
    pthread_mutex_unlock(&station->mutex);
}

void station_grant(struct station *station, struct permit permit)
{
    pthread_mutex_lock(&station->mutex);
    if (!station->closing) {
        station->view.permit = permit;
        station->granted = true;
    }
    pthread_mutex_unlock(&station->mutex);
    station_ring(station);
}

void station_note(const struct station *station, struct error *kept, const struct error *trouble)
{
    if (trouble && !*kept->text)
        landlord_log(station->landlord, "GPU %d: %s", station->view.index, trouble->text);
    TEXT_COPY(kept->text, trouble ? trouble->text : "");
}

void station_ring(const struct station *station)
{
    eventfd_write(station->bell, 1);
}

void station_close(struct station *station)
{
    pthread_mutex_lock(&station->mutex);
    station->closing = true;
    station->view.permit.expires_s = 0;
    pthread_cond_broadcast(&station->changed);
    pthread_mutex_unlock(&station->mutex);
    station_ring(station);
}

void station_free(struct station *station)
{
    for (struct client *client = station->queue; client; client = client->next)
        client_dismiss(client, NULL);
    pthread_cond_destroy(&station->changed);
    close(station->bell);
}

void station_look(struct station *station, struct gpu_view *view)
{
    pthread_mutex_lock(&station->mutex);
    *view = station->view;
    pthread_mutex_unlock(&station->mutex);
}

void station_admit(struct station *station, struct client *client)
{
    struct client **end = &station->queue;

    client->where = AT_STATION;
    client->next = NULL;
    pthread_mutex_lock(&station->mutex);
    while (*end)
        end = &(*end)->next;
    *end = client;
    pthread_mutex_unlock(&station->mutex);
    station_ring(station);
}

bool view_is_stalled(const struct gpu_view *view, double now_s)
{
    return now_s - view->work.posted_s > STALL_S;
}

bool view_awaits_cap(const struct gpu_view *view, double now_s)
{
    return !view->cap.settled && !*view->work.unopened.text && !view_is_stalled(view, now_s);
}

/* A client gets a moment of its own, since a daemon that was stopped looks stalled as it wakes. */
void station_turn_away(struct station *station, double now_s)
{
    pthread_mutex_lock(&station->mutex);
    while (station->queue && view_is_stalled(&station->view, now_s) &&
           now_s - station->queue->since_s > 1) {
        struct client *client = station->queue;

        station->queue = client->next;
        client_dismiss(client, message_trouble("the NVIDIA driver is not answering for that GPU"));
    }
    pthread_mutex_unlock(&station->mutex);
}

enum refreshment station_refresh(struct station *station, double asked_s)
{
    const struct snapshot *latest = &station->view.readings.latest;
    double until_s = clock_now_s() + MOMENT_S;

    pthread_mutex_lock(&station->mutex);
    station->reading_wanted = true;
    pthread_cond_broadcast(&station->changed);
    while (!(latest->at_s >= asked_s) && !station->closing && clock_now_s() < until_s)
        thread_wait(&station->changed, &station->mutex, until_s);
    bool read = latest->at_s >= asked_s, awaited = !read && !station->closing;
    bool fresh =
        read && !*latest->fault.text && !readings_are_stale(&station->view.readings, asked_s);
    pthread_mutex_unlock(&station->mutex);
    return awaited ? READING_AWAITED : fresh ? READING_FRESH : READING_FAILED;
}

bool worklog_check(const struct landlord *landlord, const struct worklog *work, struct error *error)
{
    if (*work->unrestored.text)
        return fail(error, "%s", work->unrestored.text);
    return !work->damaged ||
           fail(error, "its journal entry was damaged (check its power limit, and remove %s/%s%s)",
                landlord->journal.folder.text, work->uuid, DAMAGED_SUFFIX);
}

bool view_check(const struct landlord *landlord, const struct gpu_view *view, double now_s,
                struct error *error)
{
    const struct worklog *work = &view->work;
    const struct readings *readings = &view->readings;

    if (view_is_stalled(view, now_s))
        return fail(error, "the driver has not answered for %.0f s", now_s - work->posted_s);
    if (!*work->uuid)
        return fail(error, "%s", *work->unopened.text ? work->unopened.text : "it is being opened");
    if (!worklog_check(landlord, work, error))
        return false;
    if (landlord->is_private)
        return true;
    if (landlord_is_capped(landlord) && *view->cap.stuck.text)
        return fail(error, "it cannot follow its site: %s", view->cap.stuck.text);
    if (landlord_is_capped(landlord) && view->cap.least_w > view->permit.safe_w)
        return fail(error, "its least power limit, %d W, is above its %d W of the safe share",
                    view->cap.least_w, view->permit.safe_w);
    if (*readings->latest.fault.text)
        return fail(error, "%s", readings->latest.fault.text);
    return !readings_are_stale(readings, now_s) ||
           fail(error, "its readings stopped %.0f s ago", now_s - readings->fresh_s);
}

struct owner view_lessee(const struct gpu_view *view)
{
    struct owner owner = view->work.tenure.owner, booker = view->billing.bills[0].owner;

    return view->billing.booked && booker.user == owner.user && !owner.slurm_id ? booker : owner;
}
