#include "cli/controlling.h"

#include <math.h>

#include "policy/files/policy_file.h"

bool check_terms(struct terms terms, struct error *error)
{
    if (isnan(terms.budget_w))
        return refuse(error, "--budget is missing (write --budget 690W)");
    return terms_check(terms, error);
}

bool parse_lever(const char *option, const char *name, enum lever_kind *lever, struct error *error)
{
    return lever_find(name, lever) ||
           refuse(error, "--%s \"%.60s\" is not a lever (there are " LEVER_NAMES ")", option, name);
}

bool load_policy(const char *path, struct arena *arena, const struct policy **policy,
                 struct error *error)
{
    struct policy *read = path ? NEW(arena, struct policy, 1) : NULL;

    *policy = read;
    return !path || (read ? policy_read(path, read, error) : fail_memory(error));
}
