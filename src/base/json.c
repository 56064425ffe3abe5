#include "base/json.h"

#include "base/file.h"

json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *positive_or_null(double value)
{
    return number_or_null(value > 0 ? value : NAN);
}

json_t *count_or_null(long count)
{
    return count ? json_integer(count) : json_null();
}

json_t *json_of_estimate(struct estimate estimate)
{
    return json_pack("{so so}", "value", number_or_null(estimate.value), "margin",
                     number_or_null(estimate.margin));
}

json_t *json_of_tally(const struct tally *tally)
{
    return json_of_estimate(estimate_mean(tally));
}

json_t *json_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_with_warnings(json_t *result, const struct warnings *warnings)
{
    json_t *list = json_array();

    for (int i = 0; list && i < warnings->count; i++)
        list = json_append(list, json_string(warnings->text[i]));
    if (json_object_set_new(result, "warnings", list) == 0)
        return result;
    json_decref(result);
    return NULL;
}

bool json_print(FILE *out, json_t *result)
{
    if (!result)
        return false;
    json_dumpf(result, out, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    fputc('\n', out);
    json_decref(result);
    return true;
}

bool json_write(const char *path, json_t *result, struct error *error)
{
    struct outfile outfile;

    if (!result)
        return fail_memory(error);
    if (!outfile_open(&outfile, path, error)) {
        json_decref(result);
        return false;
    }
    json_print(outfile.file, result);
    return outfile_commit(&outfile, error);
}
