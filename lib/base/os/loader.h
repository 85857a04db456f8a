/*
 * Asks the system's loader about the libraries in this process. libpq cannot forget an event
 * procedure, so this one must never be unloaded: the linker sees to that with ELF, and elsewhere
 * the loader is told as the library loads.
 */
#ifndef PQBI_OS_LOADER_H
#define PQBI_OS_LOADER_H

typedef void (*pqbi_function)(void);

/* The function of this name in the library that holds address; NULL if it has none. */
pqbi_function pqbi_function_beside(const void *address, const char *name);

#endif
