/* The harness's calls that differ on Windows. */
#include "harness.h"
#include "system.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Binary, so that a line ends as the Perl scripts expect. */
void system_start(void)
{
    WSADATA started;

    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    setvbuf(stdout, NULL, _IONBF, 0);
    CHECK_INT(WSAStartup(MAKEWORD(2, 2), &started), 0);
}

/* WSAPoll refuses to wait for no socket. */
int poll(struct pollfd *watched, size_t count, int timeout_ms)
{
    for (size_t n = 0; n < count; n++)
        if ((int)watched[n].fd >= 0)
            return WSAPoll(watched, (ULONG)count, timeout_ms);
    Sleep(timeout_ms < 0 ? INFINITE : (DWORD)timeout_ms);
    return 0;
}

static int kept_from_children(SOCKET made)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a socket is a handle */
    CHECK(made != INVALID_SOCKET && SetHandleInformation((HANDLE)made, HANDLE_FLAG_INHERIT, 0));
    return (int)made;
}

int open_tcp_socket(void)
{
    return kept_from_children(socket(AF_INET, SOCK_STREAM, 0));
}

int accept_socket(int listener)
{
    return kept_from_children(accept((SOCKET)listener, NULL, NULL));
}

void close_socket(int fd)
{
    closesocket((SOCKET)fd);
}

/* Windows has no stream into memory. Making a file takes long, so the last one is used again. */
static FILE *_Atomic spare_file;

/* With D, the file goes when it is closed. */
static FILE *open_temporary_file(void)
{
    char folder[MAX_PATH];
    char path[MAX_PATH];

    CHECK(GetTempPathA(sizeof folder, folder) != 0);
    CHECK(GetTempFileNameA(folder, "pqb", 0, path) != 0);
    return fopen(path, "w+bTD");
}

FILE *test_text_open(test_text *text)
{
    FILE *const spare = atomic_exchange(&spare_file, NULL);
    text->file = spare != NULL ? spare : open_temporary_file();
    CHECK(text->file != NULL && fseek(text->file, 0, SEEK_SET) == 0);
    return text->file;
}

char *test_text_close(test_text *text)
{
    text->length = (size_t)ftell(text->file);
    text->bytes = calloc(text->length + 1, 1);
    CHECK(text->bytes != NULL && fseek(text->file, 0, SEEK_SET) == 0);
    CHECK(fread(text->bytes, 1, text->length, text->file) == text->length);

    FILE *const surplus = atomic_exchange(&spare_file, text->file);
    CHECK(surplus == NULL || fclose(surplus) == 0);
    return text->bytes;
}
