/* Tells a file's form from its content, and reads power logs of every form into a recording. */
#pragma once

#include "analysis/logs/log_reader.h"

enum content { HOLDS_READINGS, HOLDS_TRACE, HOLDS_RUNS, UNREADABLE };

struct file_form {
    const char *name;
    enum content content;
    bool (*recognise)(const struct stream *stream); /* by its start, which it leaves unchanged */
    bool (*read)(struct log_reader *reader, struct error *error); /* a power log */
    const char *marks[2]; /* without `recognise`, the text that the start must hold */
    int repeats;          /* of the first of those */
    const char *advice;   /* on how to get a form that can be read */
};

/* Returns NULL for a file that cannot be read. Close the stream even then. */
const struct file_form *form_open(struct stream *stream, const char *path, struct error *error);

/*
 * Both add to what `recording` holds: as more readings of its GPUs if they come at another time,
 * and otherwise as more GPUs. Warnings start with the path.
 */
bool log_read(struct stream *stream, const struct file_form *form, struct log_options *options,
              struct recording *recording, struct warnings *warnings, struct error *error);
bool log_read_file(const char *path, struct log_options *options, struct recording *recording,
                   struct warnings *warnings, struct error *error);

/* The same for a run folder's own log. */
bool log_read_own(const char *path, struct recording *recording, struct warnings *warnings,
                  struct error *error);

/* The last step of log_read, for other sources. It empties `part`, and passes on `notes`. */
bool log_merge(const char *path, struct recording *part, struct warnings *notes,
               struct recording *recording, struct warnings *warnings, struct error *error);

/* The forms of power log. Each is in the file of its name. */
bool log_own_recognise(const struct stream *stream);
bool log_own_read(struct log_reader *reader, struct error *error);
bool log_smi_table_read(struct log_reader *reader, struct error *error);
bool log_smi_query_read(struct log_reader *reader, struct error *error);
bool log_smi_xml_read(struct log_reader *reader, struct error *error);
bool log_dmon_recognise(const struct stream *stream);
bool log_dmon_read(struct log_reader *reader, struct error *error);
bool log_scrapes_recognise(const struct stream *stream);
bool log_scrapes_read(struct log_reader *reader, struct error *error);
bool log_prometheus_recognise(const struct stream *stream);
bool log_prometheus_read(struct log_reader *reader, struct error *error);
bool log_json_recognise(const struct stream *stream);
bool log_json_read(struct log_reader *reader, struct error *error);
bool log_table_read(struct log_reader *reader, struct error *error);
