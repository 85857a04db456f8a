/* What differs between POSIX and Windows: posix.c and windows.c. */
#ifndef PQBATCH_CLI_SYSTEM_H
#define PQBATCH_CLI_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Milliseconds on a clock that never goes back. */
int64_t system_now_ms(void);

/* A descriptor that gives the file's bytes as they are; NULL is standard input. -1 sets errno. */
int system_open(const char *path);

/* Whether a read would not block. It waits for that up to so long, or until a signal. */
bool system_can_read(int descriptor, int timeout_ms);

/* The handler is called for Ctrl-C and its like, as a signal handler or on another thread. */
void system_on_interrupt(void (*handler)(int signal));

/* Reads a line from the terminal, or else from standard input, and does not show it. */
void system_ask_secretly(const char *prompt, char *line, size_t capacity);

#endif
