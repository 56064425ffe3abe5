#include "gpu/tracer/cupti_library.h"

#include "base/library.h"
#include "base/text.h"
#include "gpu/launch_log.h"

bool cupti_load(struct cupti *cupti, struct error *error)
{
    const char *missing = NULL;
    char usual[32];

    text_format(usual, sizeof usual, "libcupti.so.%d", CUDA_VERSION / 1000);
    const char *name = library_name(ENV_CUPTI, usual);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(error, "%s cannot be loaded (add its folder to LD_LIBRARY_PATH)", name);
#define X(name) missing = bind_function(library, #name, &cupti->name) ? missing : #name;
    CUPTI_FUNCTIONS(X)
#undef X
    return !missing || fail(error, "%s lacks %s", name, missing);
}

bool cupti_check(const char *function, CUptiResult code, struct error *error)
{
    if (code == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return fail(error, "another profiler holds CUPTI");
    return code == CUPTI_SUCCESS || fail(error, "%s failed with CUPTI error %d", function, code);
}
