/* Series in Prometheus's notation, such as DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-…"}. */
#pragma once

#include "analysis/logs/log_reader.h"

/*
 * A board has a series for each pod that used it and each MIG slice, and all get one name. It is ""
 * if the labels name no GPU.
 */
void series_name_gpu(const char *series, char name[static GPU_NAME_SIZE]);
