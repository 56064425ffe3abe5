/* A table of racks and rows. */
#include "fuzz/fleet.h"

void fuzz_file(const char *path)
{
    fuzz_fleet(FIXTURES "/job_curves/three.csv", FIXTURES "/job_terms/three.csv", path);
}
