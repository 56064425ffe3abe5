#include "session/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/text.h"
#include "daemon/client/stale_leases.h"
#include "session/child.h"
#include "session/install.h"
#include "session/spawn.h"

#define PATIENCE_S 8

/* Root stays as the saved id, which exec does not pass on: the job cannot take it back. */
bool become_sudo_user(bool *became, struct error *error)
{
    const char *number = environment("SUDO_UID");
    uid_t uid = number ? (uid_t)strtoul(number, NULL, 10) : 0;
    const char *typed = environment("SUDO_COMMAND");

    /* In a shell from `sudo -i`, root is who the user means to be. */
    *became = geteuid() == 0 && uid != 0 && typed && strstr(typed, "wattshed");
    if (!*became)
        return true;
    const struct passwd *user = getpwuid(uid);
    if (!user || initgroups(user->pw_name, user->pw_gid) < 0 ||
        setresgid(user->pw_gid, user->pw_gid, user->pw_gid) < 0 || setresuid(uid, uid, 0) < 0)
        return fail(error, "cannot run the job as user %s, who started sudo", number);
    setenv("HOME", user->pw_dir, 1);
    setenv("USER", user->pw_name, 1);
    setenv("LOGNAME", user->pw_name, 1);
    return true;
}

/* Starts `wattshedd MODE`. sudo may ask for a password only if `interactive`. */
static pid_t start_daemon(enum privilege privilege, char *mode, bool interactive,
                          const int streams[3], struct error *error)
{
    char *command[12], user[16], **word = command;
    struct path program, folder;
    uid_t uid = getuid();

    if (!installed_path("wattshedd", &program, error))
        return -1;
    TEXT_COPY(folder.text, runtime_folder());
    text_format(user, sizeof user, "%u", (unsigned)uid);
    if (privilege == THROUGH_SUDO)
        *word++ = "sudo";
    if (privilege == THROUGH_SUDO && !interactive)
        *word++ = "-n";
    memcpy(word,
           (char *[]){program.text, mode, "--allow-user", user, "--runtime-dir", folder.text, NULL},
           7 * sizeof *word);

    if (privilege == AS_SAVED_ROOT && setresuid(0, 0, 0) < 0) {
        error_set(error, false, "cannot become root again: %s", strerror(errno));
        return -1;
    }
    /*
     * In the job's group, sudo would pass Ctrl-C and Ctrl-Z on to the daemon, and after `fg` would
     * keep the keyboard for itself.
     */
    struct spawn_options options = {.streams = {streams[0], streams[1], streams[2]},
                                    .group = privilege == THROUGH_SUDO ? OWN_GROUP : OUR_GROUP};
    pid_t pid = spawn(*command, command, options, error);
    if (privilege == AS_SAVED_ROOT && setresuid(uid, uid, 0) < 0)
        abort(); /* going on would run the job as root */
    return pid;
}

/* The daemon's first line is its socket's path, or else what stopped it. */
static bool read_line(int descriptor, struct path *line)
{
    size_t length = 0;

    while (length + 1 < sizeof line->text && read(descriptor, &line->text[length], 1) == 1 &&
           line->text[length] != '\n')
        length++;
    line->text[length] = '\0';
    return length > 0;
}

static bool await_socket(struct private_daemon *daemon, int output, struct error *error)
{
    struct path line, last = {"it gave no reason"};
    bool asked = false;

    for (;; last = line) {
        struct stat status;

        if (daemon->privilege == THROUGH_SUDO)
            asked |= lend_terminal_until_output(daemon->pid, output);
        if (!read_line(output, &line))
            break;
        if (stat(line.text, &status) == 0 && S_ISSOCK(status.st_mode)) {
            daemon->socket = line;
            return true;
        }
    }
    close(daemon->input);
    waitpid(daemon->pid, NULL, 0);
    daemon->pid = 0;
    /* Ctrl-C at its prompt reaches sudo alone, which ends as it does after a wrong password. */
    if (asked && strncmp(last.text, "sudo:", strlen("sudo:")) == 0) {
        dprintf(STDERR_FILENO, "wattshed: %s\n", last.text);
        raise(SIGINT);
    }
    if (daemon->privilege == THROUGH_SUDO && environment(ENV_SIMULATION))
        return fail(error, "sudo cannot reach simulated GPUs (simulate without --no-daemon)");
    return fail(error, "wattshedd did not start (%s)", last.text);
}

static bool start_serving(struct private_daemon *daemon, enum privilege privilege, bool interactive,
                          struct error *error)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    pid_t pid = -1;

    if (pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0)
        pid = start_daemon(privilege, "--private", interactive,
                           (const int[]){input[0], output[1], output[1]}, error);
    else
        error_set(error, false, "cannot make a pipe: %s", strerror(errno));
    close(input[0]);
    close(output[1]);

    *daemon =
        (struct private_daemon){.pid = max_int(pid, 0), .input = input[1], .privilege = privilege};
    bool started = pid > 0 && await_socket(daemon, output[0], error);
    if (pid < 0)
        close(input[1]);
    /* Kept open, so that neither sudo nor the daemon meets a broken pipe. */
    daemon->output = output[0];
    if (!started)
        close(output[0]);
    return started;
}

bool private_daemon_start(struct private_daemon *daemon, enum privilege privilege,
                          struct error *error)
{
    return start_serving(daemon, privilege, true, error);
}

bool private_daemon_restart(struct private_daemon *daemon, struct error *error)
{
    return start_serving(daemon, daemon->privilege, false, error);
}

enum ending { STILL_RUNNING, ENDED_WELL, ENDED_BADLY };

static enum ending await_end(pid_t pid, double patience_s)
{
    int status;

    for (double until_s = clock_now_s() + patience_s;; clock_sleep(0.002)) {
        if (waitpid(pid, &status, WNOHANG) == pid)
            return WIFEXITED(status) && WEXITSTATUS(status) == 0 ? ENDED_WELL : ENDED_BADLY;
        if (clock_now_s() >= until_s)
            return STILL_RUNNING;
    }
}

static bool replay_journal(enum privilege privilege, struct error *error)
{
    int quiet = open("/dev/null", O_RDWR | O_CLOEXEC);
    pid_t pid =
        start_daemon(privilege, "--restore", false, (const int[]){quiet, quiet, quiet}, error);

    close(quiet);
    return pid > 0 && await_end(pid, PATIENCE_S) == ENDED_WELL;
}

/* Its serving process is no child of ours, and holds its GPUs for as long as it holds the pipe. */
static bool await_output_closed(int output)
{
    return poll(&(struct pollfd){.fd = output}, 1, 1000 * PATIENCE_S) > 0;
}

static bool clean_up(struct private_daemon *daemon, enum ending ending, struct error *error)
{
    bool restored =
        ending == ENDED_WELL || (ending == ENDED_BADLY && await_output_closed(daemon->output) &&
                                 replay_journal(daemon->privilege, error));

    close(daemon->output);
    daemon->pid = 0;
    return restored ||
           fail(error, "a GPU may still be locked or limited (run sudo wattshedd --restore)");
}

bool private_daemon_check(struct private_daemon *daemon, struct error *error)
{
    enum ending ending = daemon->pid ? await_end(daemon->pid, 0) : STILL_RUNNING;

    if (ending == STILL_RUNNING)
        return true;
    close(daemon->input);
    return clean_up(daemon, ending, error);
}

bool private_daemon_stop(struct private_daemon *daemon, struct error *error)
{
    if (!daemon->pid)
        return true;
    close(daemon->input);
    return clean_up(daemon, await_end(daemon->pid, PATIENCE_S), error);
}

bool find_daemon(struct private_daemon *daemon, bool was_root, bool sudo, struct path *socket,
                 struct error *error)
{
    if (!daemon_socket_path(socket, error))
        return false;
    unsetenv(ENV_SOCKET);
    if (environment("SLURM_GPU_FREQ"))
        return fail(error, "Slurm's --gpu-freq is setting the clocks (leave it out)");
    if (is_served(socket->text))
        return true;
    if (!was_root && geteuid() != 0 && !sudo)
        return fail(error,
                    "changing clocks needs privilege (add --sudo, or ask " ADMINISTRATOR " to "
                    "run wattshedd --allow-user %d)",
                    (int)getuid());

    enum privilege privilege = was_root ? AS_SAVED_ROOT : geteuid() == 0 ? AS_WE_ARE : THROUGH_SUDO;
    if (!private_daemon_start(daemon, privilege, error))
        return false;
    *socket = daemon->socket;
    return true;
}
