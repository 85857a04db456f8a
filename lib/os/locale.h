/* Switches this thread alone to the C locale, and back. */
#ifndef PQBI_OS_LOCALE_H
#define PQBI_OS_LOCALE_H

#include <locale.h>
#include <stdbool.h>

typedef struct pqbi_locale {
    locale_t plain;
    locale_t callers;
} pqbi_locale;

/* False if there is no memory for it; nothing has changed then. */
bool pqbi_locale_enter_c(pqbi_locale *former);
void pqbi_locale_leave_c(const pqbi_locale *former);

#endif
