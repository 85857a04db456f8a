/* Checks, the ways for a scenario to end, and small tools that need no server. */
#include "harness.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

typedef struct block {
    struct block *next;
    max_align_t data[];
} block;

/* Blocks stay on this list, so that a leak checker reports only real leaks. */
static block *_Atomic blocks;
static char context[512];

void test_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, context[0] ? "\n  in case: %s\n" : "%s\n", context);
    _exit(EXIT_FAILURE);
}

void test_skip(const char *why)
{
    puts(why);
    fflush(stdout);
    _exit(EXIT_SKIPPED);
}

uint64_t test_setting(const char *name, uint64_t otherwise)
{
    const char *const text = getenv(name);
    return text != NULL && *text != '\0' ? strtoull(text, NULL, 10) : otherwise;
}

bool test_full(void)
{
    const char *value = getenv("PQB_TEST_FULL");
    return value && value[0] && strcmp(value, "0") != 0;
}

void *test_alloc(size_t size)
{
    block *fresh = calloc(1, sizeof *fresh + size);
    CHECK(fresh != NULL);
    fresh->next = atomic_exchange(&blocks, fresh);
    return fresh->data;
}

char *test_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);

    char *text = test_alloc((size_t)length + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

int64_t test_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void test_sleep_ms(int milliseconds)
{
    struct timespec left = {milliseconds / 1000, (milliseconds % 1000) * 1000000L};
    while (nanosleep(&left, &left) != 0)
        CHECK(errno == EINTR);
}

void check_int(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        test_fail(file, line, "%s\n  expected: %" PRId64 "\n    actual: %" PRId64, what, expected,
                  actual);
}

void check_range(const char *file, int line, const char *what, int64_t actual, int64_t least,
                 int64_t most)
{
    if (actual < least || actual > most)
        test_fail(file, line, "%s\n  expected: %" PRId64 " to %" PRId64 "\n    actual: %" PRId64,
                  what, least, most, actual);
}

void check_string(const char *file, int line, const char *what, const char *actual,
                  const char *expected)
{
    if (actual && expected ? strcmp(actual, expected) != 0 : actual != expected)
        test_fail(file, line, "%s\n  expected: \"%.2000s\"\n    actual: \"%.2000s\"", what,
                  expected ? expected : "(null pointer)", actual ? actual : "(null pointer)");
}

void check_contains(const char *file, int line, const char *what, const char *actual,
                    const char *part)
{
    if (!actual || !strstr(actual, part))
        test_fail(file, line, "%s\n  expected to contain: \"%s\"\n  actual: \"%.2000s\"", what,
                  part, actual ? actual : "(null pointer)");
}
