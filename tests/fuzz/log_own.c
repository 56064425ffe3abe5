/* A run's own power.csv. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_own_read);
}
