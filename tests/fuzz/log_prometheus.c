/* Replies of Prometheus. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_prometheus_read);
}
