/* Prints each simulated GPU's clock, as any NVML client would see it. */
#include <stdio.h>

#include "sim/stand_in.h"

int main(void)
{
    nvmlDevice_t device;
    unsigned mhz;

    for (unsigned i = 0; nvmlDeviceGetHandleByIndex_v2(i, &device) == NVML_SUCCESS; i++) {
        if (nvmlDeviceGetClockInfo(device, NVML_CLOCK_SM, &mhz) != NVML_SUCCESS)
            return 1;
        printf("%u\n", mhz);
    }
    return 0;
}
