/* The two settings of a GPU that hold its power down. */
#pragma once

#include <stdbool.h>

enum { LIMITED_GPUS_MAX = 128 };

/* A zero leaves that setting as it was found. */
struct gpu_settings {
    int limit_w;
    int core_mhz;
};

/* How far they can go. Both limits are 0 where none can be set. */
struct setting_range {
    int least_limit_w, found_limit_w;
    int low_mhz, top_mhz;
};

/* What a ramp allows, beneath any other limit. A zeroed one limits nothing. */
struct ramp_limits {
    int each_w[LIMITED_GPUS_MAX];
    int safe_w; /* for each GPU, at which the ramp holds whatever the job does */
    bool bind;  /* they hold the job back, or would if it worked as hard as it has before */
};
