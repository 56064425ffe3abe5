#include "daemon/urls.h"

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

/* A bad URL is not quoted, since there is no telling which part of it is the password. */
bool urls_check(const char *urls, struct error *error)
{
    char list[MESSAGE_SIZE], *rest = list;

    TEXT_COPY(list, urls);
    for (int number = 1; rest; number++)
        if (!is_place(split(strsep(&rest, ",")).place))
            return refuse(error,
                          "has a bad URL, number %d (write nats://HOST:4222, with commas between "
                          "servers, and put a password in the credentials file)",
                          number);
    return true;
}

struct shown_urls urls_without_secrets(const char *urls)
{
    char list[MESSAGE_SIZE], *rest = list;
    struct shown_urls shown = {""};

    TEXT_COPY(list, urls);
    while (rest) {
        struct url url = split(strsep(&rest, ","));

        TEXT_APPEND(shown.text, "%s%s%s%s", url.scheme, url.has_secret ? "***@" : "", url.place,
                    rest ? ", " : "");
    }
    return shown;
}
