/* What can be seen of a broker without a real server. */
#include "support/support.h"

#include <netinet/in.h>
#include <pthread.h>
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

/* Greets one client, and then answers nothing but its pings until it hangs up. */
struct mock_server {
    char url[ADDRESS_SIZE];
    const char *greeting;
    int listener;
    pthread_t thread;
};

static void *serve_client(void *argument)
{
    const struct mock_server *server = argument;
    int client = accept(server->listener, NULL, NULL);
    char heard[4096];

    if (client < 0)
        return NULL;
    send(client, server->greeting, strlen(server->greeting), MSG_NOSIGNAL);
    for (ssize_t size; (size = read(client, heard, sizeof heard)) > 0;)
        if (memmem(heard, (size_t)size, "PING\r\n", 6))
            send(client, "PONG\r\n", 6, MSG_NOSIGNAL);
    close(client);
    return NULL;
}

static void start_server(struct mock_server *server)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;

    server->listener = socket(AF_INET, SOCK_STREAM, 0);
    require(server->listener >= 0 &&
            bind(server->listener, (struct sockaddr *)&address, size) == 0 &&
            getsockname(server->listener, (struct sockaddr *)&address, &size) == 0 &&
            listen(server->listener, 1) == 0 &&
            pthread_create(&server->thread, NULL, serve_client, server) == 0);
    text_format(server->url, sizeof server->url, "127.0.0.1:%d", ntohs(address.sin_port));
}

static void stop_server(struct mock_server *server)
{
    pthread_join(server->thread, NULL);
    close(server->listener);
}

TEST(a_wait_does_not_grow_when_the_wall_clock_is_set_back)
{
    struct mock_server server = {.greeting = "INFO {\"max_payload\":999}\r\n"};
    struct delivery delivery;
    struct broker broker;
    struct error error;

    start_server(&server);
    assert_ok(broker_open(&broker, &(struct broker_options){server.url, .site = "s"}, &error) &&
                  broker_check(&broker, &error),
              &error);

    struct inbox *grants = broker_listen(&broker, "grant", "n");
    double began_s = clock_now_s();
    ahead_s = 60;
    assert_false(broker_receive(&broker, grants, 0.02, &delivery));
    ahead_s = 0;
    assert_between(clock_now_s() - began_s, 0.02, 30);
    broker_close(&broker);
    stop_server(&server);
}

TEST(a_server_that_falls_silent_in_the_tls_handshake_is_given_up)
{
    struct mock_server server = {.greeting = "INFO {\"tls_required\":true}\r\n"};

    start_server(&server);
    assert_int_equal(dial_anonymously(server.url, 0.2), ADMISSION_UNKNOWN);
    stop_server(&server);
}

/* No connection is made, and 0.0.0.0 needs no name server. */
TEST(each_server_beyond_loopback_needs_credentials_or_the_operators_word)
{
    static const struct broker_options fine[] = {
        {.servers = "127.0.0.1, nats://127.8.9.1:1, [::1]:2, localhost"},
        {.servers = "127.0.0.1, me:secret@0.0.0.0"},
        {"0.0.0.0", .credentials = "file"},
        {"0.0.0.0", .certificate = "file"},
        {"0.0.0.0", .allows_anonymous = true},
    };
    struct broker_options open = {"me:secret@127.0.0.1, tls://[::]:1", .ca = "file"};
    struct error error;

    for (int i = 0; i < COUNT_OF(fine); i++)
        assert_ok(broker_check_options(&fine[i], &error), &error);
    assert_false(broker_check_options(&open, &error));
    assert_contains(error.text, "server number 2 is beyond loopback");
    assert_null(strstr(error.text, "secret"));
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
    assert_false(broker_open(
        &broker, &(struct broker_options){"127.0.0.1", "s", .credentials = file.text}, &error));
    assert_contains(error.text, "choose another password");
    assert_null(strstr(error.text, "cret"));
}

RUN_TESTS(T(a_wait_does_not_grow_when_the_wall_clock_is_set_back),
          T(a_server_that_falls_silent_in_the_tls_handshake_is_given_up),
          T(each_server_beyond_loopback_needs_credentials_or_the_operators_word),
          T(one_url_with_tls_asks_for_it_of_all),
          T(a_password_that_libnats_would_garble_is_refused_and_not_shown))
