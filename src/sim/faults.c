#include <fnmatch.h>
#include <string.h>

#include "base/quantity.h"
#include "base/text.h"
#include "sim/engine.h"
#include "sim/setup.h"
#include "sim/stand_in.h"

static const char *const flaws[] = {SIM_COUNTER_RESET, SIM_COUNTER_JUMP, SIM_COUNTER_FAST,
                                    SIM_STUCK_SENSOR,  SIM_SLOW_LOCK,    SIM_IGNORED_LOCK,
                                    SIM_NO_ACCESS,     SIM_MIG,          SIM_SMOOTHING};

static bool names_something(const char *pattern)
{
#define X(name, ...) #name,
    /* clang-format off */
    static const char *const functions[] = {
        NVML_FUNCTIONS(X) SIM_NVML_FUNCTIONS(X)
        CUDA_FUNCTIONS(X) CUDA_DEVICE_FUNCTIONS(X) CUDA_LOAD_FUNCTIONS(X)
        "cuptiSubscribe", "cuptiActivityEnable",
    };
    /* clang-format on */
#undef X

    for (int i = 0; i < COUNT_OF(flaws); i++)
        if (strcmp(pattern, flaws[i]) == 0)
            return true;
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (fnmatch(pattern, functions[i], 0) == 0)
            return true;
    return false;
}

static bool refuse_name(struct error *error)
{
    char list[MESSAGE_SIZE] = "";

    for (int i = 0; i < COUNT_OF(flaws); i++)
        TEXT_APPEND(list, "%s%s", i == 0 ? "" : i + 1 < COUNT_OF(flaws) ? ", " : " or ", flaws[i]);
    return refuse(error, "no such fault (write a driver function, which may hold *, or %s)", list);
}

static bool read_part(const char *part, int gpus, struct sim_fault *fault, struct error *error)
{
    const char *value = part + strcspn(part, "=") + 1;
    double number;

    if (strcmp(part, "hang") == 0) {
        fault->code = SIM_HANG;
        return true;
    }
    if (text_starts_with(part, "after="))
        return quantity_parse(value, SECONDS, &fault->after_s, error);
    if (!text_starts_with(part, "code=") && !text_starts_with(part, "gpu="))
        return refuse(error, "\"%s\" is not known (write code=N, hang, after=S or gpu=N)", part);
    if (!quantity_parse(value, WHOLE, &number, error))
        return false;
    *(*part == 'c' ? &fault->code : &fault->gpu) = (int)number;
    return fault->gpu < gpus || refuse(error, "there is no GPU %d", fault->gpu);
}

static bool read_fault(char *text, int gpus, struct sim_fault *fault, struct error *error)
{
    *fault = (struct sim_fault){.code = NVML_ERROR_UNKNOWN, .gpu = -1};
    TEXT_COPY(fault->pattern, strsep(&text, ","));
    if (!names_something(fault->pattern))
        return refuse_name(error);
    while (text)
        if (!read_part(strsep(&text, ","), gpus, fault, error))
            return false;
    return true;
}

bool sim_add_fault(struct sim_world *world, const char *text, struct error *error)
{
    char copy[MESSAGE_SIZE];

    if (world->fault_count == SIM_FAULTS_MAX)
        return refuse(error, "there are over %d faults", SIM_FAULTS_MAX);
    TEXT_COPY(copy, text);
    if (!read_fault(copy, world->gpu_count, &world->faults[world->fault_count], error)) {
        error_prefix(error, "fault \"%s\"", text);
        return false;
    }
    world->fault_count++;
    return true;
}
