/* The part of CUPTI that the tracer calls. */
#pragma once

#include <cupti.h>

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

/* Later versions of a kernel's record only add to this one. */
typedef CUpti_ActivityKernel9 kernel_record;
