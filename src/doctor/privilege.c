/* Whether `run` could have clocks changed. The cases follow its own search for a daemon. */
#include <linux/capability.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/places.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "doctor/checkup.h"

#define PATIENCE_S 3

static const char subject[] = "Privilege";

/* A daemon answers each request that it does not know, but says only once why it will not serve. */
static void ask_daemon(struct checkup *checkup, int descriptor, const char *path)
{
    struct channel channel;
    struct link link = channel_open(&channel, descriptor, DAEMON_MESSAGE_LIMIT);
    struct error refusal = {.text = "wattshedd has hung up"};
    double until_s = clock_now_s() + PATIENCE_S;
    enum arrival arrival = NOTHING_YET;
    int answers = 0;

    link_send(&link, message_of_type(MESSAGE_DONE));
    link_send(&link, message_of_type(MESSAGE_DONE));
    while (answers < 2 && arrival != LINK_ENDED && clock_now_s() < until_s) {
        json_t *reply;

        arrival = link_receive(&link, &reply);
        if (arrival != ARRIVED) {
            clock_sleep(0.005);
            continue;
        }
        error_set(&refusal, false, "%s", read_trouble(reply));
        json_decref(reply);
        answers++;
    }
    link_close(&link);

    if (answers == 2)
        checkup_add(checkup, GRADE_OK, subject, NULL, "wattshedd serves you at %s", path);
    else if (arrival == LINK_ENDED)
        checkup_add(checkup, GRADE_NO_SAVING, subject, NULL, "%s", refusal.text);
    else
        checkup_add(checkup, GRADE_NO_SAVING, subject, "ask an administrator to restart it",
                    "wattshedd does not answer at %s", path);
}

/* The driver asks for the capability on the host, which root in a user namespace never has. */
static bool is_administrator(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    FILE *map = fopen("/proc/self/uid_map", "re");
    char line[64] = "";

    bool nested = map && fgets(line, sizeof line, map) && !strstr(line, " 4294967295");
    if (map)
        fclose(map);
    return !nested && syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

void checkup_privilege(struct checkup *checkup)
{
    struct error unused;
    struct path path;

    if (environment("SLURM_GPU_FREQ"))
        checkup_add(checkup, GRADE_NO_SAVING, "Slurm", "leave that option out",
                    "--gpu-freq is setting the clocks");

    int descriptor = daemon_socket_path(&path, &unused) ? socket_connect(path.text, &unused) : -1;
    if (descriptor >= 0)
        ask_daemon(checkup, descriptor, path.text);
    else if (geteuid() != 0)
        checkup_add(checkup, GRADE_NO_SAVING, subject, NULL,
                    "no wattshedd is running (give run --sudo, or ask an administrator to run "
                    "wattshedd --allow-user %d)",
                    (int)getuid());
    else if (is_administrator())
        checkup_add(checkup, GRADE_OK, subject, NULL, "you are root, so run starts its own daemon");
    else
        checkup_add(
            checkup, GRADE_NO_SAVING, subject,
            "add that capability to the container, or mount the socket of the host's wattshedd",
            "you are root, but without the host's CAP_SYS_ADMIN");
}
