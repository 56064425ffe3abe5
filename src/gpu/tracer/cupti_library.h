/* CUPTI, loaded at run time, so that a job's own copy is the one that is used. */
#pragma once

#include <cupti.h>

#include "base/error.h"

/* clang-format off */
#define CUPTI_FUNCTIONS(X) \
    X(cuptiSubscribe) \
    X(cuptiUnsubscribe) \
    X(cuptiEnableCallback) \
    X(cuptiActivityRegisterCallbacks) \
    X(cuptiActivityEnable) \
    X(cuptiActivityDisable) \
    X(cuptiActivityGetNextRecord) \
    X(cuptiActivityFlushAll)
/* clang-format on */

struct cupti {
#define X(name) __typeof__(name) *(name);
    CUPTI_FUNCTIONS(X)
#undef X
};

bool cupti_load(struct cupti *cupti, struct error *error);

#define CUPTI_CALL(cupti, error, function, ...) \
    cupti_check(#function, (cupti)->function(__VA_ARGS__), error)

bool cupti_check(const char *function, CUptiResult code, struct error *error);

/* Later versions of a kernel's record only add to this one. */
typedef CUpti_ActivityKernel9 kernel_record;
