#include "site/live/libcurl.h"

#include "base/library.h"

struct libcurl curl;

#ifdef CURL_STATICLIB
static bool bind_functions(struct error *error)
{
    (void)error;
#define BIND(name) curl.name = curl_##name;
    LIBCURL_FUNCTIONS(BIND)
    return true;
}
#else
static bool bind_functions(struct error *error)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);

#define BIND(name) &&bind_function(library, "curl_" #name, &curl.name)
    return (library LIBCURL_FUNCTIONS(BIND)) ||
           fail(error, "cannot load libcurl: %s (install libcurl4)", dlerror());
}
#endif

bool libcurl_load(struct error *error)
{
    static bool loaded;

    if (!loaded)
        loaded = bind_functions(error) && (curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
                                           fail(error, "libcurl cannot start"));
    return loaded;
}
