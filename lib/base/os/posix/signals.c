#include "config.h"

#include "base/os/signals.h"

#include <pthread.h>
#include <stddef.h>

pqbi_signal_mask pqbi_signals_defer(void)
{
    static const int urgent[] = {SIGBUS,  SIGFPE, SIGILL, SIGSEGV, SIGSYS,
                                 SIGTRAP, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t deferred;
    sigset_t former;

    sigfillset(&deferred);
    for (size_t n = 0; n < sizeof urgent / sizeof *urgent; n++)
        sigdelset(&deferred, urgent[n]);
    pthread_sigmask(SIG_BLOCK, &deferred, &former);
    return former;
}

void pqbi_signals_resume(const pqbi_signal_mask *former)
{
    pthread_sigmask(SIG_SETMASK, former, NULL);
}
