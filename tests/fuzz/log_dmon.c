/* `nvidia-smi dmon` and `dcgmi dmon`. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_dmon_read);
}
