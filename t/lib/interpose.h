/*
 * For a program that defines a function of libc's or libpq's, and so takes its place in the
 * whole process: who is calling, and where the real function is.
 */
#ifndef INTERPOSE_H
#define INTERPOSE_H

#include <stdbool.h>
#include <stddef.h>

/* For code that malloc reaches: the loader allocates before a sanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

/*
 * Whether the call came from libpqbatch or the program, and not from libpq or another library.
 * A tail call counts as its caller's, so libpq's free at the end of PQclear can look like ours.
 */
#define CALLER_IS_OURS() is_our_code(__builtin_return_address(0))
bool is_our_code(const void *address);

/* The function that the program's own definition hides. Not for the allocator: dlsym allocates. */
#define REAL(name) ((__typeof__(name) *)real_function(#name))
void (*real_function(const char *name))(void);

/* A sanitizer's allocator if there is one, so that it still sees every block; else glibc's. */
void *real_malloc(size_t size);
void *real_calloc(size_t count, size_t size);
void *real_realloc(void *block, size_t size);
void real_free(void *block);

#endif
