#include "site/live/urls.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

struct url url_split(const char *text)
{
    static const char *const schemes[] = {"nats://", "tls://"};
    struct url url = {.scheme = "", .address = text};

    for (int i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url.address, schemes[i], strlen(schemes[i])) == 0)
            url.scheme = schemes[i];
    url.address += strlen(url.scheme);

    const char *at = strrchr(url.address, '@');
    url.has_secret = at;
    url.address = at ? at + 1 : url.address;
    return url;
}

bool address_is_valid(const char *address)
{
    size_t length = strspn(address, HOST_LETTERS);
    char *rest;

    if (strlen(address) >= ADDRESS_SIZE)
        return false;
    if (*address == '[') {
        length = 1 + strspn(address + 1, "0123456789abcdefABCDEF:.");
        if (address[length++] != ']')
            return false;
    }
    if (length == 0 || address[length] != ':')
        return length > 0 && !address[length];

    unsigned long port = strtoul(address + length + 1, &rest, 10);
    return is_digit(address[length + 1]) && !*rest && port > 0 && port <= UINT16_MAX;
}

/*
 * A bad URL is not quoted, since there is no telling which part of it is the password. Some
 * versions of libnats decode a % in that, and none escapes it for the JSON that it is sent in.
 */
bool urls_read(const char *list, struct urls *urls, struct error *error)
{
    *urls = (struct urls){0};
    if (!TEXT_COPY(urls->text, list))
        return refuse(error, "is too long");
    for (char *rest = urls->text; rest;) {
        if (urls->count == URLS_MAX)
            return refuse(error, "has over %d servers (name a few)", URLS_MAX);
        char *item = text_trim(strsep(&rest, ","));
        struct url url = url_split(item);

        urls->items[urls->count++] = item;
        urls->ask_for_tls |= strcmp(url.scheme, "tls://") == 0;
        if (!address_is_valid(url.address) || strpbrk(item, "%\"\\"))
            return refuse(error,
                          "has a bad URL, number %d (write nats://HOST:4222, with commas between "
                          "servers, and put a password in the credentials file)",
                          urls->count);
    }
    return true;
}

struct shown_urls urls_without_secrets(const char *list)
{
    char copy[MESSAGE_SIZE], *rest = copy;
    struct shown_urls shown = {""};

    TEXT_COPY(copy, list);
    while (rest) {
        struct url url = url_split(text_trim(strsep(&rest, ",")));

        TEXT_APPEND(shown.text, "%s%s%s%s", url.scheme, url.has_secret ? "***@" : "", url.address,
                    rest ? ", " : "");
    }
    return shown;
}

struct host_name address_host(const char *address)
{
    bool bracketed = *address == '[';
    struct host_name host;

    text_format(host.text, sizeof host.text, "%.*s",
                (int)strcspn(address + bracketed, bracketed ? "]" : ":"), address + bracketed);
    return host;
}

static bool is_loopback(const struct addrinfo *found)
{
    const struct sockaddr_in *v4 = (const void *)found->ai_addr;
    const struct sockaddr_in6 *v6 = (const void *)found->ai_addr;

    if (found->ai_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return found->ai_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

bool address_is_loopback(const char *address)
{
    struct addrinfo *found;
    bool all = true;

    if (getaddrinfo(address_host(address).text, NULL, NULL, &found) != 0)
        return false;
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        all &= is_loopback(each);
    freeaddrinfo(found);
    return all;
}
