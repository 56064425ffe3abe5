/* What a machine allows, and how to fix what it does not. */
#pragma once

#include "base/error.h"
#include "gpu/capabilities.h"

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
    bool simulated;
    int gpus, readable_gpus;
    struct capabilities capabilities[VISIBLE_GPUS_MAX];
    int count;
    struct finding findings[FINDINGS_MAX];
};

/* `check` must be zeroed. No GPU is changed, and no lease is taken. */
bool machine_check_gpus(struct machine_check *check, struct error *error);
void machine_check_privilege(struct machine_check *check);

void machine_check_add(struct machine_check *check, enum grade grade, const char *subject,
                       const char *remedy, const char *format, ...) PRINTF_LIKE(5, 6);

/* A GPU that cannot be read leaves the others to be measured, but stops a job from saving. */
bool machine_check_can_measure(const struct machine_check *check);
bool machine_check_can_save(const struct machine_check *check);
