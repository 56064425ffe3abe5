#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char current_case[MESSAGE_SIZE];
static struct path scratch;

void set_case(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

_Noreturn void fail_case(const char *file, int line)
{
    if (*current_case)
        print_error("in the case: %s\n", current_case);
    _fail(file, line);
    abort();
}

void check_between(double value, double least, double most, const char *what, const char *file,
                   int line)
{
    if (value >= least && value <= most)
        return;
    print_error("%s is %.12g, outside [%.12g, %.12g]\n", what, value, least, most);
    fail_case(file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("<%s> lacks <%s>\n", text ? text : "NULL", part);
    fail_case(file, line);
}

void check_ok(bool ok, const struct error *error, const char *file, int line)
{
    if (ok)
        return;
    print_error("unexpected error: %s\n", error->text);
    fail_case(file, line);
}

static void remove_scratch(void)
{
    folder_remove(scratch.text);
}

struct path scratch_path(const char *name)
{
    struct error error;
    struct path path;

    if (!*scratch.text) {
        assert_ok(folder_make_temporary(&scratch, &error), &error);
        atexit(remove_scratch);
    }
    assert_ok(path_join(&path, scratch.text, name, &error), &error);
    return path;
}

struct path scratch_file(const char *name, const void *bytes, size_t size)
{
    struct path path = scratch_path(name);
    FILE *file = fopen(path.text, "w");

    require(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

struct path scratch_text(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}

struct path shared_data(const char *name)
{
    struct error error;
    struct path path;

    assert_ok(path_join(&path, SHARED_DATA, name, &error), &error);
    if (access(path.text, R_OK) < 0) {
        print_message("skipped: the measured data %s is not here\n", name);
        skip();
    }
    return path;
}
