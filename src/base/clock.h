/* Real time. State machines never call these: they are told the time. */
#pragma once

#include <time.h>

double clock_now_s(void);   /* monotonic, and the same in every process */
double clock_epoch_s(void); /* since 1970, by the system's clock, which may be set */
void clock_sleep(double seconds);

struct timespec clock_timespec(double seconds);
