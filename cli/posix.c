#include "system.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

int64_t system_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int system_open(const char *path)
{
    return path != NULL ? open(path, O_RDONLY) : STDIN_FILENO;
}

bool system_can_read(int descriptor, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) > 0;
}

void system_on_interrupt(void (*handler)(int signal))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_flags = SA_RESTART};

    action.sa_handler = handler;
    sigemptyset(&action.sa_mask);
    for (size_t n = 0; n < sizeof signals / sizeof *signals; n++) {
        struct sigaction before;
        /* As under nohup. */
        if (sigaction(signals[n], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[n], &action, NULL);
    }
    /* If the reader of the rows goes away, the run must still say how far it has come. */
    action.sa_handler = SIG_IGN;
    sigaction(SIGPIPE, &action, NULL);
}

/* It reads by the byte, since the rest of standard input may be the script. */
void system_ask_secretly(const char *prompt, char *line, size_t capacity)
{
    const int terminal = open("/dev/tty", O_RDWR);
    const int from = terminal >= 0 ? terminal : STDIN_FILENO;
    const int to = terminal >= 0 ? terminal : STDERR_FILENO;
    struct termios usual;
    const bool echoes = tcgetattr(from, &usual) == 0;
    size_t length = 0;

    if (echoes) {
        struct termios silent = usual;
        silent.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(from, TCSAFLUSH, &silent);
    }
    dprintf(to, "%s", prompt);
    while (length + 1 < capacity && read(from, line + length, 1) == 1 && line[length] != '\n')
        length++;
    line[length] = '\0';
    dprintf(to, "\n");
    if (echoes)
        tcsetattr(from, TCSAFLUSH, &usual);
    if (terminal >= 0)
        close(terminal);
}
