/* What can be seen of a broker that has no server. */
#include "support/support.h"

#include <netinet/in.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "site/live/broker.h"

static _Thread_local time_t ahead_s;

/* To a timed wait, a reading that is ahead is the same as a clock that is set back afterwards. */
int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT(readability-inconsistent-*) */
{
    int status = (int)syscall(SYS_clock_gettime, clock, now);

    now->tv_sec += clock == CLOCK_REALTIME ? ahead_s : 0;
    return status;
}

TEST(a_wait_does_not_grow_when_the_wall_clock_is_set_back)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int unlistening = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof address;
    struct delivery delivery;
    struct broker broker;
    struct error error;
    char url[32];

    require(unlistening >= 0 && bind(unlistening, (struct sockaddr *)&address, size) == 0 &&
            getsockname(unlistening, (struct sockaddr *)&address, &size) == 0);
    text_format(url, sizeof url, "127.0.0.1:%d", ntohs(address.sin_port));
    assert_ok(broker_open(&broker, &(struct broker_options){url, .site = "s"}, &error), &error);
    natsSubscription *grants = broker_listen(&broker, "grant", "n", &error);
    assert_ok(grants, &error);

    double began_s = clock_now_s();
    ahead_s = 60;
    assert_false(broker_receive(&broker, grants, 0.02, &delivery));
    ahead_s = 0;
    assert_between(clock_now_s() - began_s, 0.02, 30);
    natsSubscription_Destroy(grants);
    broker_close(&broker);
    close(unlistening);
}

TEST(one_url_with_tls_asks_for_it_of_all)
{
    struct urls urls;
    struct error error;

    assert_ok(urls_read("nats://a:1, me:tls@b", &urls, &error), &error);
    assert_false(urls.ask_for_tls);
    assert_ok(urls_read("a , TLS://[::1]:2", &urls, &error), &error);
    assert_true(urls.ask_for_tls && urls.count == 2);
    assert_string_equal(urls.items[0], "a");
}

TEST(a_password_that_libnats_would_garble_is_refused_and_not_shown)
{
    static const char *const lists[] = {"me:se%41cret@a", "me:se\"cret@a", "me:se\\cret@a"};
    struct path file = scratch_text("credentials", "me:se\"cret\n");
    struct broker broker;
    struct error error;

    for (int i = 0; i < COUNT_OF(lists); i++) {
        assert_false(urls_read(lists[i], &(struct urls){0}, &error));
        assert_null(strstr(error.text, "cret"));
    }
    assert_false(
        broker_open(&broker, &(struct broker_options){"a", "s", .credentials = file.text}, &error));
    assert_contains(error.text, "choose another password");
    assert_null(strstr(error.text, "cret"));
}

RUN_TESTS(T(a_wait_does_not_grow_when_the_wall_clock_is_set_back),
          T(one_url_with_tls_asks_for_it_of_all),
          T(a_password_that_libnats_would_garble_is_refused_and_not_shown))
