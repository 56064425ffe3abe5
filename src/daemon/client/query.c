#include "daemon/client/query.h"

#include <math.h>
#include <poll.h>

#include "base/clock.h"
#include "base/environment.h"
#include "daemon/client/stale_leases.h"

#define TIMEOUT_S 15
#define NOTICE_PERIOD_S 5
enum { POLL_MS = 100 };

bool daemon_query_start(struct daemon_query *query, json_t *request, struct error *error)
{
    struct path socket;

    *query = (struct daemon_query){.asked_s = clock_now_s()};
    if (!request)
        return refuse(error, "that cannot be asked of wattshedd");
    if (daemon_socket_path(&socket, error))
        query->link = channel_dial(&query->channel, socket.text, STATUS_MESSAGE_LIMIT, error);
    link_send(&query->link, request);
    if (query->link.self)
        return true;
    count_stale_leases(error); /* which matter more than why the socket is not served */
    error_prefix(error, "no wattshedd is running");
    return false;
}

json_t *daemon_query_finish(struct daemon_query *query, struct error *error)
{
    struct channel *channel = &query->channel;
    json_t *reply = NULL;
    enum arrival arrival;

    while ((arrival = link_receive(&query->link, &reply)) == NOTHING_YET &&
           clock_now_s() < query->asked_s + TIMEOUT_S)
        poll(&(struct pollfd){channel->descriptor, channel_events(channel), 0}, 1, POLL_MS);
    link_close(&query->link);

    json_t *result = json_incref(read_result(reply));
    if (arrival != ARRIVED)
        error_set(error, false, "wattshedd %s",
                  arrival == LINK_ENDED ? "has closed the connection" : "is not answering");
    else if (!result)
        error_set(error, false, "%s", read_trouble(reply));
    json_decref(reply);
    return result;
}

json_t *daemon_query_status(struct error *error)
{
    struct daemon_query query;

    return daemon_query_start(&query, message_of_type(MESSAGE_STATUS), error)
               ? daemon_query_finish(&query, error)
               : NULL;
}

/* The answer is not waited for, since nothing of the job depends on it. */
void saving_notice_send(struct saving_notice *notice, const char *socket, const char *uuid,
                        struct estimate saved_j, bool is_last)
{
    struct channel channel;
    struct error unused;

    if (isnan(saved_j.margin) || (!is_last && clock_now_s() < notice->told_s + NOTICE_PERIOD_S))
        return;
    notice->told_s = clock_now_s();

    struct link daemon = channel_dial(&channel, socket, DAEMON_MESSAGE_LIMIT, &unused);
    link_send(&daemon,
              message_saving(uuid, (struct estimate){saved_j.value - notice->told_j.value,
                                                     saved_j.margin - notice->told_j.margin}));
    if (daemon.self)
        notice->told_j = saved_j;
    link_close(&daemon);
}
