/* Prints each simulated GPU's UUID and clock, as any NVML client would see it. */
#include <stdio.h>

#include "sim/stand_in.h"

int main(void)
{
    nvmlDevice_t device;
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    unsigned mhz;

    if (nvmlInit_v2() != NVML_SUCCESS)
        return 1;
    for (unsigned i = 0; nvmlDeviceGetHandleByIndex_v2(i, &device) == NVML_SUCCESS; i++) {
        if (nvmlDeviceGetUUID(device, uuid, sizeof uuid) != NVML_SUCCESS ||
            nvmlDeviceGetClockInfo(device, NVML_CLOCK_SM, &mhz) != NVML_SUCCESS)
            return 1;
        printf("%s %u\n", uuid, mhz);
    }
    return 0;
}
