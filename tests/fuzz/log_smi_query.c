/* The text of `nvidia-smi -q`. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_smi_query_read);
}
