/* A table of jobs' curves. */
#include "fuzz/fleet.h"

void fuzz_file(const char *path)
{
    fuzz_fleet(path, NULL, FIXTURES "/limits/row.csv");
}
