/*
 * Another driver, in a process of its own that stays warm between rounds. It
 * reads one batch a line, "SHAPE KEY KEY ...", and answers with one line,
 * "NANOSECONDS AFFECTED CHECKSUM". It makes its payloads from the keys.
 */
#include "db.h"
#include "way.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void start_peer(client *self)
{
    int orders[2];
    int answers[2];
    if (pipe2(orders, O_CLOEXEC) != 0 || pipe2(answers, O_CLOEXEC) != 0)
        fail("cannot make a pipe");
    self->peer.pid = fork();
    if (self->peer.pid == 0) {
        if (dup2(orders[0], STDIN_FILENO) >= 0 && dup2(answers[1], STDOUT_FILENO) >= 0)
            execl(self->way->command, self->way->command, workload_sql(self->work, 0),
                  (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    close(orders[0]);
    close(answers[1]);
    self->peer.orders = fdopen(orders[1], "w");
    self->peer.answers = fdopen(answers[0], "r");
    if (self->peer.pid < 0 || !self->peer.orders || !self->peer.answers)
        fail("cannot start %s", self->way->command);
}

static void run_peer(client *self, int64_t first, size_t count)
{
    fputs(shape_name(self->work->shape), self->peer.orders);
    for (size_t i = 0; i < count; i++) {
        field fields[MAX_FIELDS];
        workload_fields(self->work, first++, fields);
        fprintf(self->peer.orders, " %" PRId64, fields[0].integer);
    }
    char answer[128];
    if (fputc('\n', self->peer.orders) == EOF || fflush(self->peer.orders) != 0 ||
        !fgets(answer, sizeof answer, self->peer.answers))
        fail("%s does not answer", self->way->name);

    char *rest = answer;
    self->peer.seconds += (double)strtoll(rest, &rest, 10) / 1e9;
    self->seen.affected += strtoll(rest, &rest, 10);
    self->seen.checksum += strtoll(rest, &rest, 10);
}

static void stop_peer(client *self)
{
    int status = 0;
    fclose(self->peer.orders);
    fclose(self->peer.answers);
    if (waitpid(self->peer.pid, &status, 0) < 0 || status != 0)
        fail("%s ended badly", self->way->name);
}

way peer_driver(const char *name, const char *command)
{
    return (way){
        .name = name, .open = start_peer, .run = run_peer, .close = stop_peer, .command = command};
}
