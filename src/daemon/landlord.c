#include "daemon/landlord.h"

#include <stdarg.h>
#include <unistd.h>

#include "base/text.h"

void landlord_log(const struct landlord *landlord, const char *format, ...)
{
    char line[2 * MESSAGE_SIZE];
    va_list arguments;

    if (!landlord->log)
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    landlord->log(line);
}

bool is_operator(uid_t user)
{
    return user == 0 || user == geteuid();
}
