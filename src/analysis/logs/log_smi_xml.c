/*
 * `nvidia-smi -q -x`, which in a loop prints one XML document after another. Expat is given each
 * from its root's tag on, so it never sees a DTD, and no entity can be declared.
 */
#include "analysis/logs/log_forms.h"

#include <expat.h>

#include "analysis/logs/log_smi_board.h"

#define ROOT_TAG "<nvidia_smi_log>"

enum { DEPTH_MAX = 32, UNPARSED_MAX = 1024 };

struct document {
    struct log_reader *reader;
    struct error *error;
    XML_Parser parser;
    bool open, failed;
    int depth;
    size_t unparsed; /* the bytes since the last tag, which expat may be reading again and again */
    struct smi_board board;
    char text[64]; /* of the latest element */
};

static bool is(const char *name, const char *wanted)
{
    return strcmp(name, wanted) == 0;
}

static bool holds_readings(const char *name)
{
    return is(name, "power_readings") || is(name, "gpu_power_readings");
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct document *document = context;

    *document->text = '\0';
    document->unparsed = 0;
    document->board.in_readings |= holds_readings(name);
    if (++document->depth > DEPTH_MAX)
        XML_StopParser(document->parser, XML_FALSE);
    for (; document->depth == 2 && is(name, "gpu") && *attributes; attributes += 2)
        if (is(*attributes, "id"))
            smi_board_begin(&document->board, attributes[1]);
}

static void on_text(void *context, const char *text, int length)
{
    struct document *document = context;

    TEXT_APPEND(document->text, "%.*s", length, text);
}

static void on_end(void *context, const char *name)
{
    struct document *document = context;
    struct smi_board *board = &document->board;
    const char *text = text_trim(document->text);

    document->depth--;
    document->unparsed = 0;
    if (holds_readings(name))
        board->in_readings = false;
    else if (board->in_readings && is(name, "instant_power_draw"))
        board->instant_w = smi_read_watts(text);
    else if (board->in_readings && (is(name, "power_draw") || is(name, "average_power_draw")))
        board->mean_w = smi_read_watts(text);
    else if (document->depth == 1 && is(name, "timestamp"))
        document->failed |= !smi_take_timestamp(document->reader, text, document->error);
    else if (document->depth == 1)
        document->failed |= !smi_board_end(board, document->reader, document->error);
    document->open = document->depth > 0 && !document->failed;
    if (!document->open)
        XML_StopParser(document->parser, XML_FALSE);
}

static void begin(struct document *document)
{
    XML_Parser parser = document->parser;

    *document = (struct document){document->reader, document->error, parser, .open = true};
    XML_ParserReset(parser, "UTF-8");
    XML_SetUserData(parser, document);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
}

/* After a fault, the rest of that document is left out. */
static bool parse(struct document *document, const char *text, size_t length)
{
    bool is_stuck = document->unparsed > UNPARSED_MAX;
    struct error fault;

    document->unparsed += length;
    if (!document->open || (!is_stuck && XML_Parse(document->parser, text, (int)length, XML_FALSE)))
        return true;
    if (!document->open)
        return !document->failed;

    enum XML_Error code = XML_GetErrorCode(document->parser);
    document->open = false;
    error_set(&fault, true, "the XML is broken (%s)",
              code && code != XML_ERROR_ABORTED ? XML_ErrorString(code) : "too deep or too long");
    return log_skip_line(document->reader, true, &fault, document->error);
}

static bool take_line(struct document *document, const char *line)
{
    for (const char *root; (root = strstr(line, ROOT_TAG)); line = root + strlen(ROOT_TAG)) {
        if (!parse(document, line, (size_t)(root - line)))
            return false;
        begin(document);
        if (!parse(document, ROOT_TAG, strlen(ROOT_TAG)))
            return false;
    }
    return parse(document, line, strlen(line)) && parse(document, "\n", 1);
}

bool log_smi_xml_read(struct log_reader *reader, struct error *error)
{
    struct document document = {reader, error, .parser = XML_ParserCreate(NULL)};
    bool ok = document.parser || fail_memory(error);

    for (char *line; ok && (ok = stream_line(reader->stream, &line, error)) && line;)
        ok = take_line(&document, line);
    XML_ParserFree(document.parser);
    if (document.open)
        warn(reader->warnings, "the last snapshot is truncated");
    return ok && smi_board_end(&document.board, reader, error);
}
