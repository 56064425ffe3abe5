#include "doctor/machine_check.h"

#include <linux/capability.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "gpu/event_timer.h"

void machine_check_add(struct machine_check *check, enum grade grade, const char *subject,
                       const char *remedy, const char *format, ...)
{
    va_list arguments;

    if (check->count == FINDINGS_MAX)
        return;
    struct finding *finding = &check->findings[check->count++];
    *finding = (struct finding){.grade = grade, .remedy = remedy};
    TEXT_COPY(finding->subject, subject);
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
    text_make_printable(finding->text);
}

bool machine_check_can_measure(const struct machine_check *check)
{
    return check->readable_gpus > 0;
}

bool machine_check_can_save(const struct machine_check *check)
{
    for (int i = 0; i < check->count; i++)
        if (check->findings[i].grade >= GRADE_NO_SAVING)
            return false;
    return machine_check_can_measure(check);
}

#define DRIVER_PATIENCE_S 10

static const char driver_remedy[] =
    "see whether nvidia-smi works, and look for Xid errors in dmesg";

/* Returns whether the GPU's energy can be known. */
static bool check_sensors(struct machine_check *check, const char *subject,
                          const struct capabilities *gpu)
{
    bool stuck = gpu->counts && isnan(gpu->period_s);

    if (stuck)
        machine_check_add(check, GRADE_NO_MEASURING, subject, driver_remedy,
                          "its energy counter is stuck");
    else if (!gpu->counts)
        machine_check_add(check, GRADE_NOTE, subject, NULL,
                          "it has no energy counter, so energy is integrated from power");
    if (isnan(gpu->power_w))
        machine_check_add(check, GRADE_NO_MEASURING, subject, driver_remedy,
                          "it gives no power reading");
    else if (!gpu->instant)
        machine_check_add(
            check, GRADE_NOTE, subject, "update the NVIDIA driver",
            "it gives no instant power, and a mean over a second would hide short peaks");
    return !stuck && !isnan(gpu->power_w);
}

static void check_clocks(struct machine_check *check, const char *subject,
                         const struct capabilities *gpu)
{
    if (*gpu->no_control_reason.text)
        machine_check_add(check, GRADE_NO_SAVING, subject,
                          strstr(gpu->no_control_reason.text, "MIG") ? "give the job whole GPUs"
                                                                     : NULL,
                          "%s", gpu->no_control_reason.text);
    if (gpu->reasons & THROTTLE_HEAT_OR_SUPPLY)
        machine_check_add(check, GRADE_NOTE, subject, "check its cooling and its power supply",
                          "heat or a lack of power is holding its clock down");
    if (gpu->floor_w != 0) {
        char floor[32] = "a floor";
        if (gpu->floor_w > 0)
            text_format(floor, sizeof floor, "%.0f W", gpu->floor_w);
        machine_check_add(
            check, GRADE_NOTE, subject,
            "ask an administrator whether the site needs it (nvidia-smi power-smoothing)",
            "power smoothing holds it above %s, which can cancel savings", floor);
    }
}

static void describe(struct machine_check *check, const char *subject,
                     const struct capabilities *gpu)
{
    const struct gpu_facts *facts = &gpu->facts;
    char text[MESSAGE_SIZE];

    TEXT_COPY(text, facts->name);
    if (facts->clock_count)
        TEXT_APPEND(text, ", %d to %d MHz", facts->core_mhz[facts->clock_count - 1],
                    facts->core_mhz[0]);
    if (facts->limit_w)
        TEXT_APPEND(text, ", limit %d W", facts->limit_w);
    if (!isnan(gpu->period_s))
        TEXT_APPEND(text, ", counter steps every %.0f ms", 1e3 * gpu->period_s);
    machine_check_add(check, GRADE_OK, subject, NULL, "%s", text);
}

static void check_gpu(struct machine_check *check, const struct capabilities *gpu)
{
    const struct capabilities *first = check->capabilities;
    char subject[32];

    text_format(subject, sizeof subject, "GPU %d", (int)(gpu - first));
    if (*gpu->fault.text) {
        machine_check_add(check, GRADE_NO_MEASURING, subject, driver_remedy, "%s", gpu->fault.text);
        return;
    }
    describe(check, subject, gpu);
    check->readable_gpus += check_sensors(check, subject, gpu);
    check_clocks(check, subject, gpu);
    if (*first->facts.name && strcmp(gpu->facts.name, first->facts.name) != 0)
        machine_check_add(
            check, GRADE_NOTE, subject, "choose one model with CUDA_VISIBLE_DEVICES",
            "it is not the model of GPU 0, and a job that uses both is only measured");
}

bool machine_check_gpus(struct machine_check *check, struct error *error)
{
    static const char share[] =
        "in a container, add --gpus all (Docker) or --nv (Apptainer); under "
        "Slurm, ask for GPUs; otherwise install or load NVIDIA's driver";
    struct visible_gpus visible_gpus;
    struct error fault;
    struct event_timer timer = {0};

    if (!visible_gpus_take(DRIVER_PATIENCE_S, &visible_gpus, &fault)) {
        machine_check_add(check, GRADE_NO_MEASURING, "Driver",
                          strstr(fault.text, "answering")      ? driver_remedy
                          : strstr(fault.text, "reboot")       ? NULL
                          : strstr(fault.text, "CUDA_VISIBLE") ? "correct or unset that variable"
                                                               : share,
                          "%s", fault.text);
        return true;
    }
    if (!capabilities_take(&visible_gpus, DRIVER_PATIENCE_S, check->capabilities, error))
        return false;
    if (!event_timer_open(&timer, &fault))
        machine_check_add(check, GRADE_NO_SAVING, "Driver",
                          "in a container, add compute to NVIDIA_DRIVER_CAPABILITIES",
                          "passes cannot be timed: %s", fault.text);
    else if (*check->capabilities->driver)
        machine_check_add(check, GRADE_OK, "Driver", NULL, "version %s",
                          check->capabilities->driver);

    for (int i = 0; i < visible_gpus.count; i++)
        if (!capabilities_is_repeat(check->capabilities, i)) {
            check->capabilities[check->gpus] = check->capabilities[i];
            check_gpu(check, &check->capabilities[check->gpus++]);
        }
    return true;
}

#define DAEMON_PATIENCE_S 3

static const char privilege[] = "Privilege";

/* A daemon answers each request that it does not know, but says only once why it will not serve. */
static void ask_daemon(struct machine_check *check, int descriptor, const char *path)
{
    struct channel channel;
    struct link link = channel_open(&channel, descriptor, DAEMON_MESSAGE_LIMIT);
    struct error refusal = {.text = "wattshedd has hung up"};
    double until_s = clock_now_s() + DAEMON_PATIENCE_S;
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
        machine_check_add(check, GRADE_OK, privilege, NULL, "wattshedd serves you at %s", path);
    else if (arrival == LINK_ENDED)
        machine_check_add(check, GRADE_NO_SAVING, privilege, NULL, "%s", refusal.text);
    else
        machine_check_add(check, GRADE_NO_SAVING, privilege, "ask an administrator to restart it",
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

/* Whether `run` could have clocks changed. The cases follow its own search for a daemon. */
void machine_check_privilege(struct machine_check *check)
{
    struct error unused;
    struct path path;

    if (environment("SLURM_GPU_FREQ"))
        machine_check_add(check, GRADE_NO_SAVING, "Slurm", "leave that option out",
                          "--gpu-freq is setting the clocks");

    int descriptor = daemon_socket_path(&path, &unused) ? socket_connect(path.text, &unused) : -1;
    if (descriptor >= 0)
        ask_daemon(check, descriptor, path.text);
    else if (geteuid() != 0)
        machine_check_add(
            check, GRADE_NO_SAVING, privilege, NULL,
            "no wattshedd is running (give run --sudo, or ask an administrator to run "
            "wattshedd --allow-user %d)",
            (int)getuid());
    else if (is_administrator())
        machine_check_add(check, GRADE_OK, privilege, NULL,
                          "you are root, so run starts its own daemon");
    else
        machine_check_add(
            check, GRADE_NO_SAVING, privilege,
            "add that capability to the container, or mount the socket of the host's wattshedd",
            "you are root, but without the host's CAP_SYS_ADMIN");
}
