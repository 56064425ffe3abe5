/* What holds a kernel back, from its name or from how its time follows the core clock. */
#pragma once

/* Where activities overlap, the time goes to the first of these. A kernel is one of three. */
enum time_class { COMPUTE, MEMORY, COMMUNICATION, COPYING, IDLE, TIME_CLASSES };

enum time_class class_from_name(const char *kernel);

/* A kernel's mean time at one core clock. */
struct timing {
    double core_mhz, time_s;
};

/* The share of the time at the `high` clock that goes as 1/clock. Noise can take it past 0 or 1. */
double clock_sensitivity(struct timing high, struct timing low);

enum time_class class_from_sensitivity(double sensitivity);
