#include "system.h"

#include <conio.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

static void (*on_interrupt)(int signal);

int64_t system_now_ms(void)
{
    return (int64_t)GetTickCount64();
}

int system_open(const char *path)
{
    if (path != NULL)
        return _open(path, _O_RDONLY | _O_BINARY);
    _setmode(_fileno(stdin), _O_BINARY);
    return _fileno(stdin);
}

/* Windows cannot wait for a pipe, but only look into it. A console may block at any read. */
bool system_can_read(int descriptor, int timeout_ms)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the C library gives a handle as an integer. */
    HANDLE handle = (HANDLE)_get_osfhandle(descriptor);
    const int64_t end = system_now_ms() + timeout_ms;
    DWORD available = 0;

    if (_isatty(descriptor))
        return timeout_ms > 0 && WaitForSingleObject(handle, (DWORD)timeout_ms) != WAIT_TIMEOUT;
    while (PeekNamedPipe(handle, NULL, 0, NULL, &available, NULL) && available == 0) {
        if (system_now_ms() >= end)
            return false;
        Sleep(1);
    }
    return true;
}

static BOOL WINAPI handle_event(DWORD event)
{
    on_interrupt((int)event);
    return TRUE;
}

void system_on_interrupt(void (*handler)(int signal))
{
    on_interrupt = handler;
    SetConsoleCtrlHandler(handle_event, TRUE);
}

void system_ask_secretly(const char *prompt, char *line, size_t capacity)
{
    enum { CONTROL_C = 3 };
    size_t length = 0;

    _cputs(prompt);
    for (int key; (key = _getch()) != '\r' && key != CONTROL_C && key != EOF;) {
        if (key == '\b')
            length -= length > 0;
        else if (length + 1 < capacity)
            line[length++] = (char)key;
    }
    line[length] = '\0';
    _cputs("\r\n");
}
