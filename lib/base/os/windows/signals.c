/* On Windows no signal interrupts a system call, so there is nothing to defer. */
#include "config.h"

#include "base/os/signals.h"

pqbi_signal_mask pqbi_signals_defer(void)
{
    return 0;
}

void pqbi_signals_resume(const pqbi_signal_mask *former)
{
    (void)former;
}
