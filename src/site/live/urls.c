#include "site/live/urls.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* [SCHEME://][SECRET@]HOST[:PORT] */
struct url {
    const char *scheme; /* with its ://, or empty */
    bool has_secret;
    const char *place;
};

static struct url split(char *text)
{
    static const char *const schemes[] = {"nats://", "tls://"};
    struct url url = {.scheme = "", .place = text_trim(text)};

    for (int i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url.place, schemes[i], strlen(schemes[i])) == 0)
            url.scheme = schemes[i];
    url.place += strlen(url.scheme);

    const char *at = strrchr(url.place, '@');
    url.has_secret = at;
    url.place = at ? at + 1 : url.place;
    return url;
}

static bool is_place(const char *text)
{
    size_t length = strspn(text, HOST_LETTERS);
    char *rest;

    if (*text == '[') {
        length = 1 + strspn(text + 1, "0123456789abcdefABCDEF:.");
        if (text[length++] != ']')
            return false;
    }
    if (length == 0 || text[length] != ':')
        return length > 0 && !text[length];

    unsigned long port = strtoul(text + length + 1, &rest, 10);
    return is_digit(text[length + 1]) && !*rest && port > 0 && port <= UINT16_MAX;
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
        struct url url = split(item);

        urls->items[urls->count++] = item;
        urls->ask_for_tls |= strcmp(url.scheme, "tls://") == 0;
        if (!is_place(url.place) || strpbrk(item, "%\"\\"))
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
        struct url url = split(strsep(&rest, ","));

        TEXT_APPEND(shown.text, "%s%s%s%s", url.scheme, url.has_secret ? "***@" : "", url.place,
                    rest ? ", " : "");
    }
    return shown;
}
