#include "site/live/credentials.h"

#include "base/text.h"
#include "tables/stream.h"

bool credentials_read(const char *path, struct credentials *credentials, struct error *error)
{
    struct stream stream;
    bool ok = stream_open(&stream, path, error);

    *credentials->line = '\0';
    while (ok && !*credentials->line) {
        char *line;

        ok = stream_line(&stream, &line, error);
        if (!ok || !line)
            break;
        ok = TEXT_COPY(credentials->line, text_trim(line)) ||
             stream_refuse(&stream, error, "the line is too long for credentials");
    }
    stream_close(&stream);
    return ok;
}

const char *credentials_split(struct credentials *credentials)
{
    char *password = credentials->line;

    strsep(&password, ":");
    return password;
}
