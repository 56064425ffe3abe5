/* What the examples do in place of cudaSetDevice and cudaGetDeviceProperties. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "sim/stand_in.h"
#include "sim/workload.h"

enum { UUID_TEXT_SIZE = 37 };

/* Makes a GPU current, and writes its UUID. */
static inline bool use_gpu(int device, char text[static UUID_TEXT_SIZE])
{
    CUcontext context;
    CUuuid uuid;

    if (cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context) ||
        cuDeviceGetUuid_v2(&uuid, device))
        return false;
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                        (unsigned char)uuid.bytes[i]);
    return true;
}
