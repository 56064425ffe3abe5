/* Tables, and the recognition of every other form. */
#include "fuzz/log.h"

void fuzz_file(const char *path)
{
    fuzz_log(path, NULL);
}
