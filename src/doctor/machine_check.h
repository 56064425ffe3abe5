/* What a machine allows, and how to fix what it does not. */
#pragma once

#include "gpu/capabilities.h"
#include "report/document.h"

/* What a finding rules out. */
enum grade { GRADE_OK, GRADE_NOTE, GRADE_NO_SAVING, GRADE_NO_MEASURING };

struct finding {
    enum grade grade;
    char subject[32];
    char text[MESSAGE_SIZE];
    const char *remedy; /* NULL if there is none, or the text gives it */
};

enum { FINDINGS_MAX = 8 * VISIBLE_GPUS_MAX };

struct machine_check {
    int gpus, readable_gpus; /* Wattshed can measure here if any is readable */
    struct capabilities capabilities[VISIBLE_GPUS_MAX];
    int count;
    struct finding findings[FINDINGS_MAX];
};

/* `check` must be zeroed. No GPU is changed, and no lease is taken. */
bool machine_check_run(struct machine_check *check, struct error *error);

void machine_check_add(struct machine_check *check, enum grade grade, const char *subject,
                       const char *remedy, const char *format, ...) PRINTF_LIKE(5, 6);

void describe_machine_check(struct document *document, const struct machine_check *check);
json_t *json_of_machine_check(const struct machine_check *check);
