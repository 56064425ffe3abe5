#include "site/live/dialing.h"

#include <math.h>
#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "site/live/credentials.h"

#define POLL_S 0.002
#define INTERRUPTION SIGRTMIN

enum { PINGS_MAX = 2 };

static bool succeeded(natsStatus status, const char *what, struct error *error)
{
    return status == NATS_OK || refuse(error, "%s: %s", what, natsStatus_GetText(status));
}

/* libnats writes a user and a password into JSON as they are. */
static bool set_credentials(natsOptions *nats, const char *path, struct error *error)
{
    struct credentials login;

    if (!credentials_read(path, &login, error))
        return false;
    if (text_starts_with(login.line, "---"))
        return succeeded(natsOptions_SetUserCredentialsFromFiles(nats, path, NULL), path, error);

    bool would_garble = strpbrk(login.line, "\"\\\t");
    const char *password = credentials_split(&login);
    if (!password)
        return refuse(error, "%s holds no credentials (give a .creds file, or write USER:PASSWORD)",
                      path);
    if (would_garble)
        return refuse(
            error, "%s holds a \", \\ or tab, which libnats cannot send (choose another password)",
            path);
    return succeeded(natsOptions_SetUserInfo(nats, login.line, password), path, error);
}

/* libnats ignores tls://, and would send the password to any server in the clear. */
static bool set_tls(natsOptions *nats, const struct broker_options *options, bool asked,
                    struct error *error)
{
    if (!options->certificate != !options->key)
        return refuse(error, "a certificate and its key go together");
    if (!options->ca && !options->certificate && !asked)
        return true;
    return succeeded(natsOptions_SetSecure(nats, true), "TLS", error) &&
           (!options->ca || succeeded(natsOptions_LoadCATrustedCertificates(nats, options->ca),
                                      options->ca, error)) &&
           (!options->certificate ||
            succeeded(natsOptions_LoadCertificatesChain(nats, options->certificate, options->key),
                      options->certificate, error));
}

/* With this callback set, libnats prints no errors. It may be called after the broker is closed. */
static void note_error(natsConnection *connection, natsSubscription *subscription,
                       natsStatus status, void *unused)
{
    (void)connection, (void)subscription, (void)status, (void)unused;
}

static bool make_options(natsOptions **nats, const char *url, double timeout_s)
{
    int64_t timeout_ms = llround(1e3 * timeout_s);

    return !(natsOptions_Create(nats) || natsOptions_SetURL(*nats, url) ||
             natsOptions_SetErrorHandler(*nats, note_error, NULL) ||
             natsOptions_SetAllowReconnect(*nats, false) ||
             natsOptions_SetTimeout(*nats, timeout_ms) ||
             natsOptions_SetWriteDeadline(*nats, timeout_ms) ||
             natsOptions_SetPingInterval(*nats, timeout_ms) ||
             natsOptions_SetMaxPingsOut(*nats, PINGS_MAX));
}

struct attempt {
    natsOptions *nats;
    natsConnection **connection;
    natsStatus status;
};

static void ignore_signal(int number)
{
    (void)number;
}

static void *run_attempt(void *argument)
{
    struct attempt *attempt = argument;
    sigset_t interruption;

    sigemptyset(&interruption);
    sigaddset(&interruption, INTERRUPTION);
    pthread_sigmask(SIG_UNBLOCK, &interruption, NULL);
    attempt->status = natsConnection_Connect(attempt->connection, attempt->nats);
    return NULL;
}

/* libnats's timeout leaves out the TLS handshake, whose blocking read only a signal can end. */
static natsStatus connect_within(natsOptions *nats, double timeout_s, natsConnection **connection)
{
    struct attempt attempt = {nats, connection, NATS_NO_MEMORY};
    double until_s = clock_now_s() + 2 * timeout_s;
    bool interrupted = false;
    pthread_t thread;

    sigaction(INTERRUPTION, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    if (!thread_start(&thread, run_attempt, &attempt, "dial"))
        return attempt.status;
    while (pthread_tryjoin_np(thread, NULL) != 0) {
        interrupted = clock_now_s() > until_s;
        if (interrupted)
            pthread_kill(thread, INTERRUPTION);
        clock_sleep(POLL_S);
    }
    return interrupted && attempt.status != NATS_OK ? NATS_TIMEOUT : attempt.status;
}

bool dial(const struct broker_options *options, struct destination destination,
          natsConnection **connection, natsStatus *status, struct error *error)
{
    natsOptions *nats = NULL;
    bool ok =
        (make_options(&nats, destination.url, DIAL_TIMEOUT_S) ||
         fail(error, "libnats refuses its options")) &&
        (!options->credentials || set_credentials(nats, options->credentials, error)) &&
        set_tls(nats, options, destination.asks_for_tls, error) &&
        (!destination.tls_name ||
         succeeded(natsOptions_SetExpectedHostname(nats, destination.tls_name), "TLS", error));

    if (ok)
        *status = connect_within(nats, DIAL_TIMEOUT_S, connection);
    natsOptions_Destroy(nats);
    return ok;
}

/* Nothing secret is sent, and an intruder would not mind whose certificate the server has. */
enum admission dial_anonymously(const char *address, double timeout_s)
{
    natsOptions *nats = NULL;
    natsConnection *connection = NULL;
    natsStatus status = NATS_NO_MEMORY;

    if (make_options(&nats, address, timeout_s) &&
        natsOptions_SkipServerVerification(nats, true) == NATS_OK)
        status = connect_within(nats, timeout_s, &connection);
    natsConnection_Destroy(connection);
    natsOptions_Destroy(nats);
    if (status == NATS_NO_SERVER || status == NATS_TIMEOUT || status == NATS_NO_MEMORY ||
        status == NATS_SYS_ERROR)
        return ADMISSION_UNKNOWN;

    /* A server that wants a client's certificate may simply hang up. */
    return status == NATS_OK ? ADMITS_ANYONE : DEMANDS_CREDENTIALS;
}
