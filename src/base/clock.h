/* Real time. State machines never call these: they are told the time. */
#pragma once

double clock_now_s(void); /* monotonic, and the same in every process */
void clock_sleep(double seconds);
