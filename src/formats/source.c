#include "formats/source.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"

enum { CHUNK = 1 << 16, SIZE_LIMIT = 1 << 30 };

struct bytes {
    unsigned char *data;
    size_t size;
};

/* zlib passes a file that is not compressed through unchanged. */
static bool read_all(gzFile file, struct bytes *bytes, struct error *error)
{
    size_t capacity = 0;
    int got, code;

    do {
        if (bytes->size > SIZE_LIMIT)
            return refuse(error, "is larger than 1 GiB");
        if (bytes->size + CHUNK > capacity) {
            capacity = 2 * capacity + CHUNK;
            unsigned char *larger = realloc(bytes->data, capacity);
            if (!larger)
                return fail_memory(error);
            bytes->data = larger;
        }
        got = gzread(file, bytes->data + bytes->size, CHUNK);
        bytes->size += (size_t)max_int(got, 0);
    } while (got > 0);

    gzerror(file, &code);
    if (code == Z_ERRNO)
        return refuse(error, "%s", strerror(errno));
    return code == Z_OK || refuse(error, "the gzip data is damaged or cut short");
}

static char *put_utf8(char *out, uint32_t code)
{
    if (code >= 0x800) {
        *out++ = (char)(0xe0 | code >> 12);
        *out++ = (char)(0x80 | (code >> 6 & 0x3f));
    } else if (code >= 0x80) {
        *out++ = (char)(0xc0 | code >> 6);
    }
    *out++ = (char)(code < 0x80 ? code : 0x80 | (code & 0x3f));
    return out;
}

/* Characters beyond 16 bits can stand only in titles and notes, so they become U+FFFD. */
static char *copy_utf16(const struct bytes *bytes, bool big_endian, char *out)
{
    for (size_t i = 0; i + 1 < bytes->size; i += 2) {
        uint32_t code = (uint32_t)bytes->data[i + !big_endian] << 8 | bytes->data[i + big_endian];
        out = put_utf8(out, code >= 0xd800 && code <= 0xdfff ? 0xfffd : code);
    }
    return out;
}

/* A no-break space or micro sign that continues no UTF-8 character is from a Windows code page. */
static char *copy_bytes(const struct bytes *bytes, char *out)
{
    for (size_t i = 0; i < bytes->size; i++) {
        unsigned char byte = bytes->data[i];
        if ((byte == 0xa0 || byte == 0xb5) && (i == 0 || bytes->data[i - 1] < 0x80))
            out = put_utf8(out, byte);
        else
            *out++ = (char)byte;
    }
    return out;
}

static char *copy_as_utf8(const struct bytes *bytes, char *out)
{
    if (bytes->size >= 2) {
        unsigned char first = bytes->data[0], second = bytes->data[1];
        if ((first == 0xff && second == 0xfe) || (first && !second))
            return copy_utf16(bytes, false, out);
        if ((first == 0xfe && second == 0xff) || (!first && second))
            return copy_utf16(bytes, true, out);
    }
    return copy_bytes(bytes, out);
}

/* Also drops byte-order marks, which joined files have in the middle, and DOS's end mark. */
static void unify_line_ends(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (*in == '\xef' && text_starts_with(in, "\ufeff"))
            in += 2;
        else if (*in == '\r' && in[strspn(in, "\r")] != '\n')
            *out++ = '\n';
        else if (*in != '\r' && *in != '\x1a')
            *out++ = *in;
    }
    *out = '\0';
}

static bool decode(const struct bytes *bytes, struct arena *arena, char **text, struct error *error)
{
    *text = NEW(arena, char, 2 * bytes->size + 1);
    if (!*text)
        return fail_memory(error);

    size_t length = (size_t)(copy_as_utf8(bytes, *text) - *text);
    if (text_starts_with(*text, "PK\3\4"))
        return refuse(error, "is a workbook or zip archive (save the sheet as CSV)");
    if (strlen(*text) != length)
        return refuse(error, "is not a text file (save it as CSV)");
    unify_line_ends(*text);
    return true;
}

bool source_read(const char *path, struct arena *arena, char **text, struct error *error)
{
    struct bytes bytes = {0};
    gzFile file = gzopen(path, "rbe");

    if (!file)
        return refuse(error, "%s: %s", path, strerror(errno));
    bool ok = read_all(file, &bytes, error) && decode(&bytes, arena, text, error);
    if (!ok)
        error_prefix(error, "%s", path);
    gzclose(file);
    free(bytes.data);
    return ok;
}
