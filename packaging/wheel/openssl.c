/*
 * The wheel's OpenSSL believes in the folder where it was built, which on another machine is empty
 * or anybody's. So it reads no settings, and takes the system's authorities from their usual
 * places.
 */
#include <stdlib.h>
#include <unistd.h>

#include <openssl/ssl.h>

/* The linker sends libnats's call of SSL_CTX_set_default_verify_paths here. */
int trust_system(SSL_CTX *context) __asm__("__wrap_SSL_CTX_set_default_verify_paths");

__attribute__((constructor)) static void read_no_settings(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* As for the original, a place that is missing is no error. */
int trust_system(SSL_CTX *context)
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
        SSL_CTX_load_verify_file(context, file);
    if (folder)
        SSL_CTX_load_verify_dir(context, folder);
    return 1;
}
