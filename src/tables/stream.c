#include "tables/stream.h"

#include <errno.h>
#include <iconv.h>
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
    bool is_utf16;
    iconv_t from_utf16;
    double total_bytes;
    size_t held;       /* the start of a character, left in `chunk` from the one before */
    bool after_return; /* the text so far ends with a '\r' that has become a line end */

    char chunk[CHUNK];
    char text[STREAM_LINE_MAX + 2 * CHUNK + 1]; /* no byte becomes more than two */
};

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

/* Whether unify_line_ends would leave the text as it is. */
static bool is_plain(const char *text, size_t size)
{
    return !memchr(text, '\r', size) && !memchr(text, '\xbf', size) &&
           !memchr(text, '\x1a', size) && !memchr(text, '\0', size);
}

static bool decode(struct stream *stream, size_t size, struct error *error)
{
    struct decoder *decoder = stream->decoder;
    char *in = decoder->chunk, *out = stream->end;
    size_t room = 2 * size;

    if (!decoder->is_utf16)
        out = mempcpy(out, in, size);
    else if (iconv(decoder->from_utf16, &in, &size, &out, &room) == (size_t)-1 && errno != EINVAL)
        return refuse(error, "is not valid UTF-16 (save it as UTF-8)");
    else
        memmove(decoder->chunk, in, decoder->held = size);

    if (decoder->after_return || !is_plain(stream->end, (size_t)(out - stream->end)))
        unify_line_ends(stream, out);
    else
        stream->end = out;
    *stream->end = '\0';
    return true;
}

/* UTF-16 is known by its byte-order mark, and all other text is taken as UTF-8. */
static bool begin_decoding(struct stream *stream, size_t size, struct error *error)
{
    struct decoder *decoder = stream->decoder;
    const char *in = decoder->chunk;

    if (memcmp(in, "\xff\xfe", 2) != 0 && memcmp(in, "\xfe\xff", 2) != 0) {
        stream->binary = memchr(in, '\0', size < SNIFFED ? size : SNIFFED);
        return true;
    }
    decoder->from_utf16 = iconv_open("UTF-8", "UTF-16");
    decoder->is_utf16 = (intptr_t)decoder->from_utf16 != -1;
    return decoder->is_utf16 ||
           refuse(error, "is in UTF-16, which this system cannot convert (save it as UTF-8)");
}

static bool read_chunk(struct stream *stream, struct error *error)
{
    struct decoder *decoder = stream->decoder;
    unsigned wanted = (unsigned)(CHUNK - decoder->held);
    size_t size = (size_t)max_int(gzread(decoder->file, decoder->chunk + decoder->held, wanted), 0);
    int code;

    gzerror(decoder->file, &code);
    if (code == Z_ERRNO)
        return refuse(error, "%s", strerror(errno));
    if (code != Z_OK)
        stream->flaw = "the gzip data is damaged or cut short";
    if (decoder->total_bytes == 0 && !begin_decoding(stream, size, error))
        return false;

    decoder->total_bytes += (double)size;
    double packed_bytes = gzdirect(decoder->file) ? -1 : (double)gzoffset(decoder->file);
    if (decoder->total_bytes > TOTAL_MAX_BYTES)
        return refuse(error, "is larger than %.0f GB (split it)", TOTAL_MAX_BYTES / 1e9);
    if (packed_bytes > 0 && decoder->total_bytes > RATIO_FREE_BYTES + RATIO_MAX * packed_bytes)
        return refuse(error,
                      "unpacks to over %d times its size (if that is right, unpack it first)",
                      RATIO_MAX);
    stream->ended = size < wanted;
    return decode(stream, decoder->held + size, error);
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
    if (text_starts_with(stream->at, "PK\3\4"))
        return refuse(error, "%s: is a workbook or zip archive (save the sheet as CSV)", path);
    return !stream->binary ||
           refuse(error, "%s: is not a text file (save it as CSV, in UTF-8)", path);
}

void stream_close(struct stream *stream)
{
    if (stream->decoder && stream->decoder->file)
        gzclose(stream->decoder->file);
    if (stream->decoder && stream->decoder->is_utf16)
        iconv_close(stream->decoder->from_utf16);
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
