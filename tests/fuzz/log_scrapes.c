/* Saved scrapes of dcgm-exporter. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_scrapes_read);
}
