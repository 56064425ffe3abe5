/* A table of jobs' weights, floors and places. */
#include "fuzz/fleet.h"

void fuzz_file(const char *path)
{
    fuzz_fleet(FIXTURES "/job_curves/three.csv", path, FIXTURES "/limits/row.csv");
}
