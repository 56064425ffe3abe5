#include "support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "daemon/client/requests.h"
#include "rank/messages.h"

struct pair {
    struct channel channels[2];
    struct link near, far;
};

static void open_pair(struct pair *pair, size_t limit)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    pair->near = channel_open(&pair->channels[0], ends[0], limit);
    pair->far = channel_open(&pair->channels[1], ends[1], limit);
}

static void close_pair(struct pair *pair)
{
    link_close(&pair->near);
    link_close(&pair->far);
}

TEST(a_report_larger_than_the_socket_arrives_whole_without_blocking)
{
    struct step_report sent = {.step = 7, .order = 3, .time_s = 2.5, .energy_j = NAN}, got;
    json_t *message = NULL, *unused;
    struct pair pair;

    sent.ended_s = 200 * 86400 + 0.123456;
    open_pair(&pair, SESSION_MESSAGE_LIMIT);
    for (int i = 0; i < 30000; i++)
        assert_true(op_list_add(&sent.ops, (struct op_entry){{2, BACKWARD, i}, .time_s = 0.125}));
    link_send(&pair.near, message_step(&sent));
    assert_true(pair.channels[0].out.size > 0);
    while (link_receive(&pair.far, &message) == NOTHING_YET)
        assert_int_equal(link_receive(&pair.near, &unused), NOTHING_YET);

    assert_int_equal(message_type(message), MESSAGE_STEP);
    assert_true(read_step(message, &got));
    assert_true(got.step == 7 && got.order == 3 && got.time_s == 2.5 && isnan(got.energy_j));
    assert_near(got.ended_s, sent.ended_s, 1e-6);
    assert_int_equal(got.ops.count, sent.ops.count);
    assert_true(op_equal(got.ops.items[29999].op, (struct op){2, BACKWARD, 29999}));
    json_decref(message);
    op_list_free(&sent.ops);
    op_list_free(&got.ops);
    close_pair(&pair);
}

TEST(a_last_message_arrives_after_its_sender_has_gone)
{
    struct pair pair;
    json_t *message = NULL;

    open_pair(&pair, DAEMON_MESSAGE_LIMIT);
    link_send(&pair.far, message_trouble("no"));
    link_close(&pair.far);
    link_send(&pair.near, message_clock(900));
    assert_int_equal(link_receive(&pair.near, &message), ARRIVED);
    assert_string_equal(read_trouble(message), "no");
    json_decref(message);
    assert_int_equal(link_receive(&pair.near, &message), LINK_ENDED);
    close_pair(&pair);
}

TEST(junk_or_an_endless_line_ends_the_link)
{
    static char endless[2 * DAEMON_MESSAGE_LIMIT];
    const char *const inputs[] = {"{\"version\": \n", memset(endless, '[', sizeof endless - 1)};

    for (int i = 0; i < COUNT_OF(inputs); i++) {
        struct pair pair;
        json_t *message;

        open_pair(&pair, DAEMON_MESSAGE_LIMIT);
        assert_int_equal(write(pair.channels[0].descriptor, inputs[i], strlen(inputs[i])),
                         strlen(inputs[i]));
        assert_int_equal(link_receive(&pair.far, &message), LINK_ENDED);
        close_pair(&pair);
    }
}

RUN_TESTS(T(a_report_larger_than_the_socket_arrives_whole_without_blocking),
          T(a_last_message_arrives_after_its_sender_has_gone),
          T(junk_or_an_endless_line_ends_the_link))
