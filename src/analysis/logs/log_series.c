#include "analysis/logs/log_series.h"

#include <strings.h>

/* Copies the value of a label, or "" if there is none. The label's letter case is ignored. */
static void find_label(const char *series, const char *label, char *value, size_t size)
{
    const char *at = strchrnul(series, '{');
    size_t length = strlen(label);

    *value = '\0';
    while (*at && *at != '}') {
        const char *key = at + strspn(at, "{, "), *start = strchrnul(key, '"');

        for (at = start += *start != '\0'; *at && *at != '"'; at++)
            at += *at == '\\' && at[1];
        if (strncasecmp(key, label, length) == 0 && key[length] == '=') {
            text_format(value, size, "%.*s", (int)(at - start), start);
            return;
        }
        at += *at != '\0';
    }
}

void series_name_gpu(const char *series, char name[static GPU_NAME_SIZE])
{
    static const char *const hosts[] = {"hostname", "host", "node", "instance"};
    static const char *const gpus[] = {"gpu", "gpu_id", "index", "minor_number"};
    char host[GPU_NAME_SIZE / 2] = "", gpu[GPU_NAME_SIZE / 4] = "";

    find_label(series, "uuid", name, GPU_NAME_SIZE);
    if (*name && !text_starts_with(name, "MIG-"))
        return;
    for (int i = 0; i < COUNT_OF(hosts) && (!*host || strcmp(host, "localhost") == 0); i++)
        find_label(series, hosts[i], host, sizeof host);
    for (int i = 0; i < COUNT_OF(gpus) && !*gpu; i++)
        find_label(series, gpus[i], gpu, sizeof gpu);
    text_format(name, GPU_NAME_SIZE, "%s%s%s", *gpu ? host : "", *gpu && *host ? " " : "", gpu);
}
