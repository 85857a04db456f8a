/* Ends a scenario that runs for too long. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void bark(int signal_number)
{
    static const char message[] = "watchdog: the scenario ran out of time\n";
    (void)signal_number;
    _exit(write(STDERR_FILENO, message, sizeof message - 1) < 0 ? 2 : EXIT_FAILURE);
}

#ifdef __linux__

/* A timer and a signal of its own leave alarm() to the scenarios, and add no thread to count. */
void test_watchdog(unsigned seconds)
{
    static timer_t timer;
    static pid_t owner;
    if (owner != getpid()) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
        CHECK(signal(SIGRTMIN, bark) != SIG_ERR);
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
        owner = getpid();
    }
    const struct itimerspec when = {.it_value.tv_sec = seconds};
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}

#else

static _Atomic int64_t end_ms;

static void *watch(void *unused)
{
    while (test_now_ms() < end_ms)
        test_sleep_ms(100);
    bark(0);
    return unused;
}

void test_watchdog(unsigned seconds)
{
    pthread_t thread;
    if (atomic_exchange(&end_ms, test_now_ms() + (int64_t)seconds * 1000) == 0)
        CHECK_INT(pthread_create(&thread, NULL, watch, NULL), 0);
}

#endif
