/* The parts of control.h that start a process or signal one. */
#include "control.h"

#ifdef _WIN32

void server_shell(const char *server, const char *command)
{
    (void)server, (void)command;
    test_skip("a Windows program cannot control the test's server");
}

#else

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        FAIL("%s is not set: run this scenario through its .t file", name);
    return value;
}

static bool become_owner(const struct stat *data)
{
    return geteuid() != 0 ||
           (setgroups(0, NULL) == 0 && setgid(data->st_gid) == 0 && setuid(data->st_uid) == 0);
}

void server_shell(const char *server, const char *command)
{
    const char *data_dir = setting(server);
    char *const arguments[] = {"sh", "-ec", test_format("cd \"${PGDATA%%/*}\"; %s", command), NULL};
    char *const variables[] = {test_format("PGDATA=%s", data_dir),
                               test_format("PATH=%s:/usr/bin:/bin", setting("PQB_TEST_BINDIR")),
                               "LC_ALL=C", NULL};
    struct stat data;
    int status = 0;

    CHECK(stat(data_dir, &data) == 0);
    const pid_t child = fork();
    if (child == 0) {
        if (chdir("/") == 0 && become_owner(&data))
            execve("/bin/sh", arguments, variables);
        _exit(EXIT_FAILURE);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (status != 0)
        FAIL("this failed: %s", command);
}

void server_kill_backend(int backend)
{
    PGconn *observer = test_observer();

    CHECK(backend > 1);
    if (kill(backend, SIGKILL) != 0) {
        CHECK_INT(errno, ESRCH);
        return;
    }

    /* The postmaster answers a crash by ending every other backend. */
    while (PQconsumeInput(observer))
        poll(&(struct pollfd){.fd = PQsocket(observer), .events = POLLIN}, 1, -1);
    reconnect(observer);
}

#endif
