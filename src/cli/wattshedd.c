/* The daemon's program: options, sockets and signals around daemon/server.c. */
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/command.h"
#include "daemon/fallback.h"
#include "daemon/metrics.h"
#include "daemon/recovery.h"
#include "daemon/server.h"
#include "daemon/uplink.h"
#include "site/live/broker.h"

enum { WATCH_MS = 50 };

struct settings {
    const char *config, *user, *folder, *node;
    bool check, restore, private;
};

static const struct option options[] = {
    {OPTION("config", "FILE", TEXT, config,
            "the operator's settings (default " MACHINE_CONFIG ")")},
    {OPTION("check", NULL, FLAG, check, "print those settings as they are understood, and exit")},
    {OPTION("allow-user", "USER", TEXT, user,
            "who may take leases besides root and the configured group, by name or number")},
    {OPTION("runtime-dir", "FOLDER", TEXT, folder,
            "for the socket and journal (default " MACHINE_FOLDER ")")},
    {OPTION("node", "NAME", TEXT, node, "this node's name in its site, whatever the settings say")},
    {OPTION("restore", NULL, FLAG, restore, "restore what a dead daemon left changed, and exit")},
    {OPTION("private", NULL, FLAG, private, NULL)},
    {0},
};

static bool find_user(const char *name, uid_t *user, struct error *error)
{
    const struct passwd *entry = getpwnam(name);
    double number = 0;

    if (!entry && !quantity_parse(name, WHOLE, &number, error))
        return refuse(error, "there is no user \"%s\"", name);
    *user = entry ? entry->pw_uid : (uid_t)number;
    return true;
}

/* A daemon with a folder of its own leaves the machine's settings and port alone. */
static bool configure(const char *path, const char *folder, struct config *config,
                      struct error *error)
{
    bool is_system_daemon = strcmp(folder, MACHINE_FOLDER) == 0;

    config_set_defaults(config);
    if (!is_system_daemon)
        config->listen = (struct address){0};
    if (!path && is_system_daemon && (access(MACHINE_CONFIG, F_OK) == 0 || errno != ENOENT))
        path = MACHINE_CONFIG;
    return !path || config_read(path, config, error);
}

/* One deployment file serves many nodes, so --node is accepted outside a site too. */
static bool rename_node(const char *name, struct site_config *site, struct error *error)
{
    if (!name || !*site->servers)
        return true;
    return (is_node_name(name) && TEXT_COPY(site->node, name)) ||
           refuse(error, "--node \"%.70s\" cannot name a node (write a host's name)", name);
}

/* With nothing to do the driver is left alone, since it may be what hung the last daemon. */
static int restore_and_exit(struct daemon_context *context)
{
    struct names uuids = {0};
    bool found = !journal_list(&context->journal, &uuids) || uuids.count;
    bool caps = daemon_keeps_caps(context);
    int restored, status = EXIT_DONE;
    struct error error;

    names_free(&uuids);
    if ((found || caps) && !driver_start(&context->driver, &error))
        return complain(&error);
    if (caps && !apply_fallbacks(context, &error))
        status = complain(&error);
    if (found && !restore_orphans(context, HANDOVER_TIMEOUT_S, &restored, &error))
        status = complain(&error);
    return status;
}

/* Blocks the signals that stop the daemon, and returns a descriptor for them. */
static int watch_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Clients are told apart by their credentials, so anyone may connect. */
static bool listen_at(const char *path, struct server *server, struct error *error)
{
    unlink(path);
    mode_t mask = umask(0111);
    server->descriptor = socket_listen(path, error);
    umask(mask);
    return server->descriptor >= 0;
}

/* Tells systemd, if it is listening, that the GPUs have been restored and can be leased. */
static void announce_readiness(void)
{
    static const char message[] = "READY=1";
    const char *name = environment("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!name || !TEXT_COPY(address.sun_path, name))
        return;
    if (*name == '@')
        *address.sun_path = '\0';
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return;
    sendto(descriptor, message, strlen(message), MSG_DONTWAIT, (const struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
    close(descriptor);
}

static int serve_until_stopped(struct server *server, const char *socket_path)
{
    struct error error;

    server_run(server);
    unlink(socket_path);
    close(server->descriptor);
    return server_close(server, &error) ? EXIT_DONE : complain(&error);
}

static int serve_machine(struct server *server, const char *folder)
{
    struct path lock, socket_path;
    struct error error;
    bool busy = false;

    if (!path_join(&lock, folder, "wattshedd.lock", &error) ||
        !path_join(&socket_path, folder, DAEMON_SOCKET_NAME, &error) ||
        lock_file(lock.text, 0, &busy, &error) < 0) {
        if (busy)
            error_set(&error, false, "another wattshedd is serving %s", folder);
        return complain(&error);
    }
    if (!driver_start(&server->context.driver, &error))
        return complain(&error);
    server->stop_events[0] = watch_signals();
    if (!server_open(server, &error) || !listen_at(socket_path.text, server, &error))
        return complain(&error);
    say("serving %s", socket_path.text);

    bool exports = server->context.config.listen.size;
    struct exporter *exporter = exports ? exporter_start(&server->listener, &error) : NULL;
    if (exports && !exporter)
        complain(&error);

    bool joins = daemon_is_in_site(&server->context);
    struct uplink *uplink = joins ? uplink_start(&server->listener, &error) : NULL;
    if (joins && !uplink)
        complain(&error);
    announce_readiness();
    int status = serve_until_stopped(server, socket_path.text);
    uplink_stop(uplink);
    exporter_stop(exporter);
    return status;
}

/* Waits for the serving process, and kills it if it runs on for long after our input ends. */
static bool supervise(pid_t child, int *status)
{
    double until_s = INFINITY;

    while (waitpid(child, status, WNOHANG) == 0) {
        if (isfinite(until_s))
            clock_sleep(0.002);
        else if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, WATCH_MS) > 0)
            until_s = clock_now_s() + SERVER_STOP_S + 1;
        if (clock_now_s() > until_s)
            kill(child, SIGKILL);
    }
    return WIFEXITED(*status);
}

/* A process group's leader cannot start a session, so it first joins its parent's group. */
static void leave_job(void)
{
    if (setsid() < 0 && setpgid(0, getpgid(getppid())) == 0)
        setsid();
    leave_cgroups(CGROUP_MOUNT);
}

/*
 * Serves one job for `wattshed run`: prints a socket's path, and stops when its input ends.
 *
 * Nothing restarts a private daemon, and the sudo that started it may long have expired. So it is
 * two processes: one serves, and the other stays behind to restore the GPUs if that one dies.
 */
static int serve_one_job(struct server *server, const char *folder)
{
    static struct error fault;
    struct path socket_path;
    char name[32];
    int status = 0;

    text_format(name, sizeof name, "private-%d.sock", (int)getpid());
    if (!path_join(&socket_path, folder, name, &fault) ||
        !listen_at(socket_path.text, server, &fault))
        return complain(&fault);
    leave_job(); /* so that what kills the job does not kill its daemon */
    printf("%s\n", socket_path.text);
    fflush(stdout);

    pid_t child = fork();
    if (child < 0) {
        say("cannot fork: %s", strerror(errno));
        return EXIT_FAILED;
    }
    if (child == 0) {
        server->stop_events[1] = STDIN_FILENO;
        bool started = driver_start(&server->context.driver, &fault);
        server->stop_events[0] = watch_signals();
        if (!started || !server_open(server, &fault))
            server_refuse_all(server, fault.text);
        return serve_until_stopped(server, socket_path.text);
    }
    close(server->descriptor);
    close(watch_signals());
    if (supervise(child, &status))
        return WEXITSTATUS(status);
    unlink(socket_path.text);
    return restore_and_exit(&server->context);
}

static int run(const void *untyped, char **operands __attribute__((unused)))
{
    /* A thread that hangs in the driver uses this until the process ends. */
    static struct server server;
    struct daemon_context *context = &server.context;
    const struct settings *settings = untyped;
    const char *folder = settings->folder ? settings->folder : runtime_folder();
    struct error error;

    umask(022);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    server.stop_events[0] = server.stop_events[1] = -1;
    context->log = say_line;
    context->is_private = settings->private;
    context->simulated = environment(ENV_SIMULATION);

    /* The journal holds all that restoring needs, so bad settings must not prevent it. */
    if (!configure(settings->config, folder, &context->config, &error) ||
        !rename_node(settings->node, &context->config.site, &error)) {
        int status = complain(&error);
        if (!settings->restore)
            return status;
    }
    if (settings->check) {
        struct broker_options broker = config_broker_options(&context->config.site);

        config_write(stdout, &context->config);
        return !*broker.servers || broker_check_options(&broker, &error) ? EXIT_DONE
                                                                         : complain(&error);
    }
    if (settings->private)
        context->config.group.given = false;
    if ((settings->user && !find_user(settings->user, &context->allowed_user, &error)) ||
        !journal_open(folder, &context->journal, &error))
        return complain(&error);
    if (settings->restore)
        return restore_and_exit(context);
    return settings->private ? serve_one_job(&server, folder) : serve_machine(&server, folder);
}

static const struct command serve_command = {
    .name = "",
    .operands = "",
    .summary = "Change GPU clocks and power limits for jobs, and always restore them",
    .details = "It runs as root, and is the only part of Wattshed that changes a GPU. Each change "
               "belongs to a lease, is journalled first, and is undone when the lease ends. In a "
               "site it also follows the power limits that a coordinator grants.",
    .example = "wattshedd --check",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

static const struct variable variables[] = {
    {ENV_RUNTIME_DIR, "Stands in for --runtime-dir."},
    {0},
};

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {&serve_command};
    static const struct program program = {
        .name = "wattshedd",
        .section = 8,
        .see_also = "wattshed (1)",
        .commands = commands,
        .command_count = COUNT_OF(commands),
        .variables = variables,
    };

    return program_main(&program, argv + (argc > 0));
}
