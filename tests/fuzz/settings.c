/* The operator's INI file. */
#include <string.h>
#include <sys/stat.h>

#include "daemon/config.h"
#include "fuzz/fuzz.h"
#include "site/live/broker.h"

void fuzz_file(const char *path)
{
    static struct config config;
    struct error error;

    chmod(path, 0600);
    if (!config_read(path, &config, &error))
        return;
    for (int i = 0; i < config.gpu_count; i++) {
        const struct ranges *ranges = config_ranges(&config, config.gpus[i].uuid);

        fuzz_require(!ranges->max_limit_w || ranges->min_limit_w <= ranges->max_limit_w);
    }
    if (*config.site.servers) {
        struct shown_urls shown = urls_without_secrets(config.site.servers);

        fuzz_require(is_site_name(config.site.name) && is_node_name(config.site.node));
        for (const char *at = shown.text; (at = strchr(at, '@')); at++)
            fuzz_require(at > shown.text && at[-1] == '*');
    }
    fuzz_require(*config.site.servers || !config.site.safe_w);
    fuzz_require(config.silence_s > 0 && config.requests_per_s > 0 && config.interval_s > 0);
}
