/* What all the C tests share. */
#pragma once

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* Wattshed has its own */

#include "base/file.h"

void check_between(double value, double least, double most, const char *what, const char *file,
                   int line);
void check_contains(const char *text, const char *part, const char *file, int line);
void check_ok(bool ok, const struct error *error, const char *file, int line);

#define assert_between(value, least, most) \
    check_between(value, least, most, #value, __FILE__, __LINE__)
#define assert_near(value, expected, tolerance) \
    assert_between(value, (expected) - (tolerance), (expected) + (tolerance))
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
#define assert_ok(call, error) check_ok(call, error, __FILE__, __LINE__)

/* Names the case, such as a seed, in the message of any check that fails from now on. */
void set_case(const char *format, ...) PRINTF_LIKE(1, 2);

/* A path in a folder that is removed when the tests end. */
struct path scratch_path(const char *name);
struct path scratch_file(const char *name, const void *bytes, size_t size);
struct path scratch_text(const char *name, const char *text);

/* A file of the measured public data. Skips the test, saying so, where that is absent. */
struct path shared_data(const char *name);

/* As far as analysers can tell, cmocka's own failed assertions return. */
_Noreturn void fail_case(const char *file, int line);
#define require(condition) ((condition) ? (void)0 : fail_case(__FILE__, __LINE__))

#define TEST(name) static void name(void **state __attribute__((unused)))
#define RUN_TESTS(...)                                         \
    int main(void)                                             \
    {                                                          \
        const struct CMUnitTest tests[] = {__VA_ARGS__};       \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0; \
    }
#define T(name) cmocka_unit_test(name)
