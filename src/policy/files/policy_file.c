#include "policy/files/policy_file.h"

#include <math.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "tables/source.h"

enum { POLICY_VERSION = 1 };

#define POLICY_FORMAT "wattshed-policy"
#define WEIGHT_MAX 1e6

static bool take_numbers(const json_t *list, double most, double *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        numbers[i] = json_number_value(json_array_get(list, i));
        if (!json_is_number(json_array_get(list, i)) || fabs(numbers[i]) > most)
            return false;
    }
    return json_array_size(list) == (size_t)count;
}

static bool take_policy(const json_t *object, struct policy *policy, struct error *error)
{
    const json_t *settings = json_object_get(object, "settings");
    int count = (int)lesser((double)json_array_size(settings), SETTINGS_MAX);
    double values[SETTINGS_MAX];

    if (strcmp(text_at(object, "format"), POLICY_FORMAT) != 0)
        return refuse(error, "this is not a policy (make one with control train)");
    if (!version_check(number_at(object, "version"), POLICY_VERSION, error))
        return false;
    if (number_at(object, "version") != POLICY_VERSION)
        return refuse(error, "its version must be the number %d", POLICY_VERSION);
    *policy = (struct policy){
        .terms = {number_at(object, "budget_w"), number_at(object, "violations"),
                  number_at(object, "window_s")},
        .network.outputs = count,
    };
    if (!take_numbers(settings, INFINITY, values, count) ||
        !take_numbers(json_object_get(object, "weights"), WEIGHT_MAX, policy->network.weights,
                      network_size(&policy->network)))
        return refuse(error, "its settings or weights are damaged (train it again)");
    if (!choices_make(values, count, &policy->choices, error) || !terms_check(policy->terms, error))
        return false;
    for (int i = 0; i < count; i++)
        if (values[i] != policy->choices.values[i])
            return refuse(error, "its settings are out of order (train it again)");
    return true;
}

bool policy_read(const char *path, struct policy *policy, struct error *error)
{
    SCRATCH(arena);
    json_error_t fault;
    char *text;

    if (!source_read(path, &arena, &text, error))
        return false;

    json_t *object = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    bool ok = object ? take_policy(object, policy, error)
                     : refuse(error, "line %d is not JSON: %s", fault.line, fault.text);
    json_decref(object);
    if (!ok) {
        text_make_printable(error->text);
        error_prefix(error, "%s", path);
    }
    return ok;
}

static void print_numbers(FILE *file, const double *numbers, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(file, "%s%.17g", i == 0 ? "" : i % 4 ? ", " : ",\n    ", numbers[i]);
}

bool policy_write(const char *path, const struct policy *policy, struct error *error)
{
    struct outfile outfile;

    if (!outfile_open(&outfile, path, error))
        return false;
    fprintf(outfile.file,
            "{\n  \"format\": \"" POLICY_FORMAT "\",\n  \"version\": %d,\n  \"budget_w\": %.15g,\n"
            "  \"violations\": %.15g,\n  \"window_s\": %.15g,\n  \"settings\": [",
            POLICY_VERSION, policy->terms.budget_w, policy->terms.violations,
            policy->terms.window_s);
    print_numbers(outfile.file, policy->choices.values, policy->choices.count);
    fputs("],\n  \"weights\": [\n    ", outfile.file);
    print_numbers(outfile.file, policy->network.weights, network_size(&policy->network));
    fputs("\n  ]\n}\n", outfile.file);
    return outfile_commit(&outfile, error);
}
