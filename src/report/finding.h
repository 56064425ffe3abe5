/* Something about a job that its user could change, to spend less energy. */
#pragma once

#include "base/phrase.h"

enum { FINDINGS_MAX = 16 };

struct finding {
    const char *kind;  /* such as "input-wait" */
    const char *title; /* such as "Waiting for input" */
    double share;      /* of the run's GPU energy; NAN if only a trial can tell */
    struct sentence evidence, advice;
    struct sentence command; /* for a shell, if the advice ends by naming one */
};

struct findings {
    int count;
    struct finding items[FINDINGS_MAX];
};

/* There is room for one of each kind. Its sentences start empty. */
static inline struct finding *findings_add(struct findings *findings, const char *kind,
                                           const char *title, double share)
{
    struct finding *finding = &findings->items[findings->count++];

    *finding = (struct finding){.kind = kind, .title = title, .share = share};
    return finding;
}
