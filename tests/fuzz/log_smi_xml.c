/* The XML of `nvidia-smi -q -x`. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, log_smi_xml_read);
}
