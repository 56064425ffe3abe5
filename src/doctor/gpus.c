#include <math.h>

#include "base/text.h"
#include "doctor/checkup.h"

#define PATIENCE_S 10

static const char mend[] = "see whether nvidia-smi works, and look for Xid errors in dmesg";

/* Returns whether the GPU's energy can be known. */
static bool check_sensors(struct checkup *checkup, const char *subject, const struct exam *exam)
{
    bool stuck = exam->counts && isnan(exam->period_s);

    if (stuck)
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "its energy counter is stuck");
    else if (!exam->counts)
        checkup_add(checkup, GRADE_NOTE, subject, NULL,
                    "it has no energy counter, so energy is integrated from power");
    if (isnan(exam->power_w))
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "it gives no power reading");
    else if (!exam->instant)
        checkup_add(checkup, GRADE_NOTE, subject, "update the NVIDIA driver",
                    "it gives no instant power, and a mean over a second would hide short peaks");
    return !stuck && !isnan(exam->power_w);
}

static void check_clocks(struct checkup *checkup, const char *subject, const struct exam *exam)
{
    if (*exam->handicap.text)
        checkup_add(checkup, GRADE_NO_SAVING, subject,
                    strstr(exam->handicap.text, "MIG") ? "give the job whole GPUs" : NULL, "%s",
                    exam->handicap.text);
    if (exam->reasons & REASONS_OF_DISTRESS)
        checkup_add(checkup, GRADE_NOTE, subject, "check its cooling and its power supply",
                    "heat or a lack of power is holding its clock down");
    if (exam->floor_w != 0) {
        char floor[32] = "a floor";
        if (exam->floor_w > 0)
            text_format(floor, sizeof floor, "%.0f W", exam->floor_w);
        checkup_add(checkup, GRADE_NOTE, subject,
                    "ask an administrator whether the site needs it (nvidia-smi power-smoothing)",
                    "power smoothing holds it above %s, which can cancel savings", floor);
    }
}

static void describe(struct checkup *checkup, const char *subject, const struct exam *exam)
{
    const struct gpu_facts *facts = &exam->facts;
    char text[MESSAGE_SIZE];

    TEXT_COPY(text, facts->name);
    if (facts->clock_count)
        TEXT_APPEND(text, ", %d to %d MHz", facts->core_mhz[facts->clock_count - 1],
                    facts->core_mhz[0]);
    if (facts->limit_w)
        TEXT_APPEND(text, ", limit %d W", facts->limit_w);
    if (!isnan(exam->period_s))
        TEXT_APPEND(text, ", counter steps every %.0f ms", 1e3 * exam->period_s);
    checkup_add(checkup, GRADE_OK, subject, NULL, "%s", text);
}

static void check_gpu(struct checkup *checkup, const struct exam *exam)
{
    const struct exam *first = checkup->exams;
    char subject[32];

    text_format(subject, sizeof subject, "GPU %d", (int)(exam - first));
    if (*exam->fault.text) {
        checkup_add(checkup, GRADE_NO_MEASURING, subject, mend, "%s", exam->fault.text);
        return;
    }
    describe(checkup, subject, exam);
    checkup->readable_gpus += check_sensors(checkup, subject, exam);
    check_clocks(checkup, subject, exam);
    if (*first->facts.name && strcmp(exam->facts.name, first->facts.name) != 0)
        checkup_add(checkup, GRADE_NOTE, subject, "choose one model with CUDA_VISIBLE_DEVICES",
                    "it is not the model of GPU 0, and a job that uses both is only measured");
}

bool checkup_gpus(struct checkup *checkup, struct error *error)
{
    static const char share[] =
        "in a container, add --gpus all (Docker) or --nv (Apptainer); under "
        "Slurm, ask for GPUs; otherwise install or load NVIDIA's driver";
    struct census census;
    struct error fault;
    struct cuda cuda;

    if (!census_take(PATIENCE_S, &census, &fault)) {
        checkup_add(checkup, GRADE_NO_MEASURING, "Driver",
                    strstr(fault.text, "answering")      ? mend
                    : strstr(fault.text, "reboot")       ? NULL
                    : strstr(fault.text, "CUDA_VISIBLE") ? "correct or unset that variable"
                                                         : share,
                    "%s", fault.text);
        return true;
    }
    if (!exams_take(&census, PATIENCE_S, checkup->exams, error))
        return false;
    if (!cuda_load(&cuda, &fault))
        checkup_add(checkup, GRADE_NO_SAVING, "Driver",
                    "in a container, add compute to NVIDIA_DRIVER_CAPABILITIES",
                    "passes cannot be timed: %s", fault.text);
    else if (*checkup->exams->driver)
        checkup_add(checkup, GRADE_OK, "Driver", NULL, "version %s", checkup->exams->driver);

    for (int i = 0; i < census.count; i++)
        if (!exam_is_repeat(checkup->exams, i)) {
            checkup->exams[checkup->gpus] = checkup->exams[i];
            check_gpu(checkup, &checkup->exams[checkup->gpus++]);
        }
    return true;
}
