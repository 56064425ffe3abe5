/* The two settings of a GPU that hold its power down. */
#pragma once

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
