#include "config.h"

#include "os/signals.h"

#include <stddef.h>

/* On Linux, sigprocmask acts on the calling thread alone, and needs no libpthread. */
pqbi_signal_mask pqbi_signals_defer(void)
{
    static const int urgent[] = {SIGBUS,  SIGFPE, SIGILL, SIGSEGV, SIGSYS,
                                 SIGTRAP, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t deferred;
    sigset_t former;

    sigfillset(&deferred);
    for (size_t n = 0; n < sizeof urgent / sizeof *urgent; n++)
        sigdelset(&deferred, urgent[n]);
    sigprocmask(SIG_BLOCK, &deferred, &former);
    return former;
}

void pqbi_signals_resume(const pqbi_signal_mask *former)
{
    sigprocmask(SIG_SETMASK, former, NULL);
}
