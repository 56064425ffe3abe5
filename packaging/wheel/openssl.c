/*
 * The wheel's OpenSSL believes in the folder where it was built, which on another machine is empty
 * or anybody's. So it reads no settings, and takes the system's authorities from their usual
 * places.
 */
#include <stdlib.h>
#include <unistd.h>

#include <openssl/ssl.h>

/* The linker sends libcurl's and libnats's calls for the default authorities here. */
int trust_system(X509_STORE *store) __asm__("__wrap_X509_STORE_set_default_paths");
int trust_system_in(SSL_CTX *context) __asm__("__wrap_SSL_CTX_set_default_verify_paths");

__attribute__((constructor)) static void read_no_settings(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* As for the original, a place that is missing is no error. */
int trust_system(X509_STORE *store)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian and Ubuntu */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat and Amazon */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        "/etc/ssl/cert.pem",
        NULL,
    };
    const char *file = getenv("SSL_CERT_FILE"), *folder = getenv("SSL_CERT_DIR");

    for (const char *const *bundle = bundles; !file && *bundle; bundle++)
        if (access(*bundle, R_OK) == 0)
            file = *bundle;
    if (file && access(file, R_OK) == 0)
        X509_STORE_load_file(store, file);
    if (folder)
        X509_STORE_load_path(store, folder);
    return 1;
}

int trust_system_in(SSL_CTX *context)
{
    return trust_system(SSL_CTX_get_cert_store(context));
}
