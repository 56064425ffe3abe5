#include "daemon/context.h"

#include <stdarg.h>
#include <unistd.h>

#include "base/text.h"

void daemon_log(const struct daemon_context *context, const char *format, ...)
{
    char line[2 * MESSAGE_SIZE];
    va_list arguments;

    if (!context->log)
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    context->log(line);
}

bool is_operator(uid_t user)
{
    return user == 0 || user == geteuid();
}
