#include "policy/energy/step.h"

double step_busy_s(const struct graph *graph, const struct step *step, int rank)
{
    double busy_s = 0;

    for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++)
        busy_s += step->op_s[op];
    return busy_s;
}

double replicas_energy_j(const struct step *steps, int replicas)
{
    double energy_j = 0;

    for (int i = 0; i < replicas; i++)
        energy_j += steps[i].energy_j;
    return energy_j;
}
