#include "interpose.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

enum { PROGRAM, LIBRARY, OBJECT_COUNT };

static struct {
    uintptr_t start, end;
} code[OBJECT_COUNT];

static int note_code(struct dl_phdr_info *object, size_t size, void *unused)
{
    /* The loader lists the program first. */
    const int which = code[PROGRAM].end == 0 ? PROGRAM : LIBRARY;
    const char *const file = strrchr(object->dlpi_name, '/');

    (void)size;
    (void)unused;
    if (which == LIBRARY && !(file && strstr(file, "/libpqbatch.so")))
        return 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *const segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (code[which].end == 0)
            code[which].start = start;
        code[which].end = start + segment->p_memsz;
    }
    return 0;
}

__attribute__((constructor)) static void find_our_code(void)
{
    dl_iterate_phdr(note_code, NULL);
}

EARLY bool is_our_code(const void *address)
{
    for (int i = 0; i < OBJECT_COUNT; i++) {
        if ((uintptr_t)address >= code[i].start && (uintptr_t)address < code[i].end)
            return true;
    }
    return false;
}

void (*real_function(const char *name))(void)
{
    const union {
        void *object;
        void (*function)(void);
    } found = {dlsym(RTLD_NEXT, name)};
    return found.function;
}

void *sanitizer_malloc(size_t size) __asm__("__interceptor_malloc") __attribute__((weak));
void *sanitizer_calloc(size_t count, size_t size) __asm__("__interceptor_calloc")
    __attribute__((weak));
void *sanitizer_realloc(void *block, size_t size) __asm__("__interceptor_realloc")
    __attribute__((weak));
void sanitizer_free(void *block) __asm__("__interceptor_free") __attribute__((weak));
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void glibc_free(void *block) __asm__("__libc_free");

EARLY void *real_malloc(size_t size)
{
    return (sanitizer_malloc ? sanitizer_malloc : glibc_malloc)(size);
}

EARLY void *real_calloc(size_t count, size_t size)
{
    return (sanitizer_calloc ? sanitizer_calloc : glibc_calloc)(count, size);
}

EARLY void *real_realloc(void *block, size_t size)
{
    return (sanitizer_realloc ? sanitizer_realloc : glibc_realloc)(block, size);
}

EARLY void real_free(void *block)
{
    (sanitizer_free ? sanitizer_free : glibc_free)(block);
}
