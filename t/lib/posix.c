/* The harness's calls that differ on Windows. */
#include "harness.h"
#include "system.h"

#include <fcntl.h>
#include <unistd.h>

void system_start(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
}

static int kept_from_children(int fd)
{
    CHECK(fd >= 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0);
    return fd;
}

int open_tcp_socket(void)
{
    return kept_from_children(socket(AF_INET, SOCK_STREAM, 0));
}

int accept_socket(int listener)
{
    return kept_from_children(accept(listener, NULL, NULL));
}

void close_socket(int fd)
{
    close(fd);
}

FILE *test_text_open(test_text *text)
{
    text->file = open_memstream(&text->bytes, &text->length);
    CHECK(text->file != NULL);
    return text->file;
}

char *test_text_close(test_text *text)
{
    CHECK(fclose(text->file) == 0);
    return text->bytes;
}
