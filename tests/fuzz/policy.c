/* A trained policy. */
#include "fuzz/fuzz.h"
#include "policy/budget/steerer.h"
#include "policy/files/policy_file.h"

void fuzz_file(const char *path)
{
    static struct policy policy;
    static struct steerer steerer;
    struct error error;

    if (!policy_read(path, &policy, &error))
        return;

    struct turn turn = {policy.choices.values[0], 1, 1, (double[]){500}, 1, false};
    fuzz_require(steerer_open(&steerer, &policy.choices, policy.terms, &policy, &error) &&
                 steerer_report(&steerer, &turn, 600, &error));
}
