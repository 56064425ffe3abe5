#include "tables/stream.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/text.h"

enum { CHUNK = STREAM_LINE_MAX, SNIFFED = 1024 };

/* Logs and traces shrink 10 to 40 times. Only a zip bomb, or one repeated line, comes near this. */
#define RATIO_MAX 200
#define RATIO_FREE_BYTES 64e6
#define TOTAL_MAX_BYTES 64e9

struct decoder {
    gzFile file; /* zlib passes a file that is not compressed through unchanged */
    enum { BYTES, UTF16_LITTLE, UTF16_BIG } encoding;
    double total_bytes;
    unsigned char previous; /* the last byte of the chunk before */
    bool after_return;      /* the text so far ends with a '\r' that has become a line end */

    unsigned char chunk[CHUNK];
    char text[STREAM_LINE_MAX + 2 * CHUNK + 1]; /* no byte becomes more than two */
};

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
static char *copy_utf16(const unsigned char *in, size_t size, bool big_endian, char *out)
{
    for (size_t i = 0; i + 1 < size; i += 2) {
        uint32_t code = (uint32_t)in[i + !big_endian] << 8 | in[i + big_endian];
        out = put_utf8(out, code >= 0xd800 && code <= 0xdfff ? 0xfffd : code);
    }
    return out;
}

/* A no-break space or micro sign that continues no UTF-8 character is from a Windows code page. */
static char *copy_bytes(const unsigned char *in, size_t size, unsigned char previous, char *out)
{
    for (size_t i = 0; i < size; previous = in[i++]) {
        if ((in[i] == 0xa0 || in[i] == 0xb5) && previous < 0x80)
            out = put_utf8(out, in[i]);
        else
            *out++ = (char)in[i];
    }
    return out;
}

/* Also drops byte-order marks, which joined files have in the middle, and DOS's end mark. */
static void unify_line_ends(struct stream *stream, const char *end)
{
    struct decoder *decoder = stream->decoder;
    char *out = stream->end;

    for (const char *in = out; in < end; in++) {
        bool after_return = decoder->after_return;

        decoder->after_return = *in == '\r';
        if (*in == '\xbf' && out - stream->at >= 2 && memcmp(out - 2, "\xef\xbb", 2) == 0)
            out -= 2;
        else if (*in == '\r' && !(after_return && in + 1 < end && in[1] == '\n'))
            *out++ = '\n';
        else if (*in == '\0')
            stream->flaw = "it holds NUL bytes, as after a crash";
        else if (*in != '\r' && *in != '\x1a' && !(*in == '\n' && after_return))
            *out++ = *in;
    }
    stream->end = out;
}

/* Over a whole chunk and without an early exit, so that the compiler uses vectors. */
static bool is_plain(const unsigned char chunk[static CHUNK])
{
    unsigned char odd = 0;

    for (int i = 0; i < CHUNK; i++)
        odd |= (unsigned char)((chunk[i] >= 0x80) | (chunk[i] == '\r') | (chunk[i] == 0x1a) |
                               (chunk[i] == 0));
    return !odd;
}

static void decode(struct stream *stream, size_t size)
{
    struct decoder *decoder = stream->decoder;
    const unsigned char *in = decoder->chunk;

    if (decoder->encoding != BYTES)
        unify_line_ends(stream, copy_utf16(in, size, decoder->encoding == UTF16_BIG, stream->end));
    else if (size < CHUNK || decoder->after_return || !is_plain(in))
        unify_line_ends(stream, copy_bytes(in, size, decoder->previous, stream->end));
    else
        stream->end = mempcpy(stream->end, in, size);
    decoder->previous = size ? in[size - 1] : 0;
    *stream->end = '\0';
}

static bool sniff(struct decoder *decoder, size_t size, struct error *error)
{
    const unsigned char *in = decoder->chunk;

    if (size >= 4 && memcmp(in, "PK\3\4", 4) == 0)
        return refuse(error, "is a workbook or zip archive (save the sheet as CSV)");
    if (size >= 2 && ((in[0] == 0xff && in[1] == 0xfe) || (in[0] && !in[1])))
        decoder->encoding = UTF16_LITTLE;
    else if (size >= 2 && ((in[0] == 0xfe && in[1] == 0xff) || (!in[0] && in[1])))
        decoder->encoding = UTF16_BIG;

    size_t width = decoder->encoding == BYTES ? 1 : 2;
    for (size_t i = 0; i + width <= size && i < SNIFFED; i += width)
        if (!in[i] && !in[i + width - 1])
            return refuse(error, "is not a text file (save it as CSV)");
    return true;
}

static bool read_chunk(struct stream *stream, struct error *error)
{
    struct decoder *decoder = stream->decoder;
    size_t size = (size_t)max_int(gzread(decoder->file, decoder->chunk, CHUNK), 0);
    int code;

    gzerror(decoder->file, &code);
    if (code == Z_ERRNO)
        return refuse(error, "%s", strerror(errno));
    if (code != Z_OK)
        stream->flaw = "the gzip data is damaged or cut short";
    if (decoder->total_bytes == 0 && !sniff(decoder, size, error))
        return false;

    decoder->total_bytes += (double)size;
    double packed_bytes = gzdirect(decoder->file) ? -1 : (double)gzoffset(decoder->file);
    if (decoder->total_bytes > TOTAL_MAX_BYTES)
        return refuse(error, "is larger than %.0f GB (split it)", TOTAL_MAX_BYTES / 1e9);
    if (packed_bytes > 0 && decoder->total_bytes > RATIO_FREE_BYTES + RATIO_MAX * packed_bytes)
        return refuse(error,
                      "unpacks to over %d times its size (if that is right, unpack it first)",
                      RATIO_MAX);
    stream->ended = size < CHUNK;
    decode(stream, size);
    return true;
}

bool stream_fill(struct stream *stream, struct error *error)
{
    size_t left = (size_t)(stream->end - stream->at);

    stream->at = memmove(stream->decoder->text, stream->at, left + 1);
    stream->end = stream->at + left;
    return stream->ended || read_chunk(stream, error) || fail_at(error, "%s", stream->path);
}

bool stream_open(struct stream *stream, const char *path, struct error *error)
{
    *stream = (struct stream){.path = path, .decoder = calloc(1, sizeof *stream->decoder)};
    if (!stream->decoder)
        return fail_memory(error);
    stream->at = stream->end = stream->decoder->text;
    stream->decoder->file = gzopen(path, "rbe");
    if (!stream->decoder->file)
        return refuse(error, "%s: %s", path, strerror(errno));
    while (!stream->ended && stream->end - stream->at < STREAM_LINE_MAX)
        if (!stream_fill(stream, error))
            return false;
    return true;
}

void stream_close(struct stream *stream)
{
    if (stream->decoder && stream->decoder->file)
        gzclose(stream->decoder->file);
    free(stream->decoder);
    stream->decoder = NULL;
}

bool stream_line(struct stream *stream, char **line, struct error *error)
{
    char *end;

    while (!(end = memchr(stream->at, '\n', (size_t)(stream->end - stream->at))) &&
           !stream->ended && stream->end - stream->at <= STREAM_LINE_MAX)
        if (!stream_fill(stream, error))
            return false;
    *line = stream->at < stream->end ? stream->at : NULL;
    if (!*line)
        return true;

    stream->line++;
    stream->cut = !end;
    end = end ? end : stream->end;
    if (end - stream->at > STREAM_LINE_MAX)
        return stream_refuse(stream, error, "the line is longer than %d KiB",
                             STREAM_LINE_MAX >> 10);
    *end = '\0';
    stream->at = end + !stream->cut;
    return true;
}
