/* The operator's INI file. */
#include <sys/stat.h>

#include "daemon/config.h"
#include "fuzz/fuzz.h"

void fuzz_file(const char *path)
{
    static struct config config;
    struct error error;

    chmod(path, 0600);
    if (!config_read(path, &config, &error))
        return;
    for (int i = 0; i < config.gpu_count; i++) {
        const struct bounds *bounds = config_bounds(&config, config.gpus[i].uuid);

        fuzz_require(!bounds->max_limit_w || bounds->min_limit_w <= bounds->max_limit_w);
    }
    fuzz_require(config.silence_s > 0 && config.requests_per_s > 0 && config.interval_s > 0);
}
