#include "doctor/checkup.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void checkup_add(struct checkup *checkup, enum grade grade, const char *subject, const char *remedy,
                 const char *format, ...)
{
    va_list arguments;

    if (checkup->count == FINDINGS_MAX)
        return;
    struct finding *finding = &checkup->findings[checkup->count++];
    *finding = (struct finding){.grade = grade, .remedy = remedy};
    TEXT_COPY(finding->subject, subject);
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
    text_make_printable(finding->text);
}

bool checkup_can_measure(const struct checkup *checkup)
{
    return checkup->readable_gpus > 0;
}

bool checkup_can_save(const struct checkup *checkup)
{
    for (int i = 0; i < checkup->count; i++)
        if (checkup->findings[i].grade >= GRADE_NO_SAVING)
            return false;
    return checkup_can_measure(checkup);
}
