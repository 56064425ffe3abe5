#include "site/site.h"

bool site_check(const struct site *site, struct error *error)
{
    SCRATCH(scratch);
    double *loads_w = NEW(&scratch, double, site->limit_count);

    if (!loads_w)
        return fail_memory(error);
    loads_w[SITE] = site->other_w;
    for (int node = 0; node < site->names.count; node++)
        FOR_LIMITS_OF_NODE(site, node, i)
            loads_w[i] += site->nodes[node].safe_w + site->nodes[node].other_w;
    for (int i = 0; i < site->limit_count; i++)
        if (!power_fits(loads_w[i], site->limits[i].power_w))
            return refuse(error,
                          "the safe shares and other loads in %.60s add up to %.7g W, which is "
                          "over its %.7g W (lower the shares)",
                          site->limits[i].name, loads_w[i], site->limits[i].power_w);
    return true;
}
