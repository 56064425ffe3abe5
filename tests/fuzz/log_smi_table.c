/* nvidia-smi's default table. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_smi_table_read);
}
