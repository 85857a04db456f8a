/* Keeps signals from interrupting one system call. */
#ifndef PQBI_OS_SIGNALS_H
#define PQBI_OS_SIGNALS_H

#ifdef _WIN32
typedef int pqbi_signal_mask;
#else
#include <signal.h>
typedef sigset_t pqbi_signal_mask;
#endif

/* Defers this thread's signals, but for faults and requests to quit. Returns the former mask. */
pqbi_signal_mask pqbi_signals_defer(void);
void pqbi_signals_resume(const pqbi_signal_mask *former);

#endif
