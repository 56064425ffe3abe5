#include <math.h>

#include "base/text.h"
#include "doctor/checkup.h"
#include "gpu/event_timer.h"

#define PATIENCE_S 10

static const char mend[] = "see whether nvidia-smi works, and look for Xid errors in dmesg";

/* Returns whether the GPU's energy can be known. */
static bool check_sensors(struct checkup *checkup, const char *subject,
                          const struct capabilities *capabilities)
{
    bool stuck = capabilities->counts && isnan(capabilities->period_s);

    if (stuck)
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "its energy counter is stuck");
    else if (!capabilities->counts)
        checkup_add(checkup, GRADE_NOTE, subject, NULL,
                    "it has no energy counter, so energy is integrated from power");
    if (isnan(capabilities->power_w))
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "it gives no power reading");
    else if (!capabilities->instant)
        checkup_add(checkup, GRADE_NOTE, subject, "update the NVIDIA driver",
                    "it gives no instant power, and a mean over a second would hide short peaks");
    return !stuck && !isnan(capabilities->power_w);
}

static void check_clocks(struct checkup *checkup, const char *subject,
                         const struct capabilities *capabilities)
{
    if (*capabilities->no_control_reason.text)
        checkup_add(checkup, GRADE_NO_SAVING, subject,
                    strstr(capabilities->no_control_reason.text, "MIG") ? "give the job whole GPUs"
                                                                        : NULL,
                    "%s", capabilities->no_control_reason.text);
    if (capabilities->reasons & THROTTLE_HEAT_OR_SUPPLY)
        checkup_add(checkup, GRADE_NOTE, subject, "check its cooling and its power supply",
                    "heat or a lack of power is holding its clock down");
    if (capabilities->floor_w != 0) {
        char floor[32] = "a floor";
        if (capabilities->floor_w > 0)
            text_format(floor, sizeof floor, "%.0f W", capabilities->floor_w);
        checkup_add(checkup, GRADE_NOTE, subject,
                    "ask an administrator whether the site needs it (nvidia-smi power-smoothing)",
                    "power smoothing holds it above %s, which can cancel savings", floor);
    }
}

static void describe(struct checkup *checkup, const char *subject,
                     const struct capabilities *capabilities)
{
    const struct gpu_facts *facts = &capabilities->facts;
    char text[MESSAGE_SIZE];

    TEXT_COPY(text, facts->name);
    if (facts->clock_count)
        TEXT_APPEND(text, ", %d to %d MHz", facts->core_mhz[facts->clock_count - 1],
                    facts->core_mhz[0]);
    if (facts->limit_w)
        TEXT_APPEND(text, ", limit %d W", facts->limit_w);
    if (!isnan(capabilities->period_s))
        TEXT_APPEND(text, ", counter steps every %.0f ms", 1e3 * capabilities->period_s);
    checkup_add(checkup, GRADE_OK, subject, NULL, "%s", text);
}

static void check_gpu(struct checkup *checkup, const struct capabilities *capabilities)
{
    const struct capabilities *first = checkup->capabilities;
    char subject[32];

    text_format(subject, sizeof subject, "GPU %d", (int)(capabilities - first));
    if (*capabilities->fault.text) {
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "%s", capabilities->fault.text);
        return;
    }
    describe(checkup, subject, capabilities);
    checkup->readable_gpus += check_sensors(checkup, subject, capabilities);
    check_clocks(checkup, subject, capabilities);
    if (*first->facts.name && strcmp(capabilities->facts.name, first->facts.name) != 0)
        checkup_add(checkup, GRADE_NOTE, subject, "choose one model with CUDA_VISIBLE_DEVICES",
                    "it is not the model of GPU 0, and a job that uses both is only measured");
}

bool checkup_gpus(struct checkup *checkup, struct error *error)
{
    static const char share[] =
        "in a container, add --gpus all (Docker) or --nv (Apptainer); under "
        "Slurm, ask for GPUs; otherwise install or load NVIDIA's driver";
    struct visible_gpus visible_gpus;
    struct error fault;
    struct event_timer timer = {0};

    if (!visible_gpus_take(PATIENCE_S, &visible_gpus, &fault)) {
        checkup_add(checkup, GRADE_NO_MEASURING, "Driver",
                    strstr(fault.text, "answering")      ? mend
                    : strstr(fault.text, "reboot")       ? NULL
                    : strstr(fault.text, "CUDA_VISIBLE") ? "correct or unset that variable"
                                                         : share,
                    "%s", fault.text);
        return true;
    }
    if (!capabilities_take(&visible_gpus, PATIENCE_S, checkup->capabilities, error))
        return false;
    if (!event_timer_open(&timer, &fault))
        checkup_add(checkup, GRADE_NO_SAVING, "Driver",
                    "in a container, add compute to NVIDIA_DRIVER_CAPABILITIES",
                    "passes cannot be timed: %s", fault.text);
    else if (*checkup->capabilities->driver)
        checkup_add(checkup, GRADE_OK, "Driver", NULL, "version %s", checkup->capabilities->driver);

    for (int i = 0; i < visible_gpus.count; i++)
        if (!capabilities_is_repeat(checkup->capabilities, i)) {
            checkup->capabilities[checkup->gpus] = checkup->capabilities[i];
            check_gpu(checkup, &checkup->capabilities[checkup->gpus++]);
        }
    return true;
}
