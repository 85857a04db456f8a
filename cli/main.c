/* pqbatch: runs files of SQL as psql does, through the library's streams. */
#include "commands.h"
#include "progress.h"
#include "resume.h"
#include "runner.h"
#include "system.h"

#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct program {
    options given;
    session session;
    runner runner;
    account books;
    commands commands;
    place next;      /* the first statement that the runner has not been given */
    uint64_t offset; /* the size of the files that have been read */
    bool is_skipping;
    bool has_begun; /* the transaction of -1 */
} program;

static status check_interrupt(status so_far)
{
    return so_far == STATUS_OK && session_is_interrupted() ? STATUS_SCRIPT : so_far;
}

static status on_quiet(void *data)
{
    program *const p = data;
    const status result = runner_finish(&p->runner);

    fflush(stdout);
    return check_interrupt(result);
}

static status run_command(program *p, const item *command)
{
    status result = runner_finish(&p->runner);

    if (result != STATUS_OK)
        return result;
    p->runner.lone_at = command->at;
    result = commands_run(&p->commands, &p->session, command);
    runner_listen(&p->runner);
    /* With ON_ERROR_STOP, psql counts a connection that is refused as an error of the script. */
    if (result == STATUS_CONNECTION && !p->given.keep_going &&
        PQstatus(p->session.pg) == CONNECTION_OK)
        return STATUS_SCRIPT;
    return result;
}

/* The transaction of -1 begins at the first statement, so that a \connect may come before it. */
static status run_statement(program *p, const item *statement, script *from)
{
    if (p->given.one_transaction && !p->has_begun) {
        const status result = runner_send_unseen(&p->runner, "BEGIN", statement->at);
        if (result != STATUS_OK)
            return result;
        p->has_begun = true;
    }
    return runner_send(&p->runner, statement, from);
}

static status run_script(program *p, script *from)
{
    for (;;) {
        const place previous = from->last;
        item next;

        from->may_be_stale = p->runner.runs_query;
        status result = check_interrupt(script_next(from, p->session.pg, &next));

        if (result == STATUS_OK && p->is_skipping && from->file == p->given.from.file &&
            (next.text == NULL || !place_is_before(next.at, p->given.from))) {
            result = resume_check_place(p->given.from, from, previous, &next);
            p->is_skipping = false;
        }
        if (!p->is_skipping)
            p->next = next.text != NULL ? next.at : script_place(from);
        if (result != STATUS_OK || next.text == NULL)
            return result;

        if (next.is_command)
            result = run_command(p, &next);
        else
            result =
                p->is_skipping ? resume_skip(&p->runner, &next) : run_statement(p, &next, from);
        if (result != STATUS_OK)
            return result;
    }
}

static status run_file(program *p, size_t file)
{
    script from = {.file = file, .start_offset = p->offset};
    status result = input_open(&from.in, p->given.files[file], on_quiet, p);

    if (!p->is_skipping)
        p->next = script_place(&from);
    if (result == STATUS_OK)
        result = run_script(p, &from);
    p->offset += from.in.offset;
    input_close(&from.in);

    /* What is on its way comes before whatever has stopped the reading. */
    const status sent_result = runner_finish(&p->runner);
    return sent_result != STATUS_OK ? sent_result : result;
}

static status end_transaction(program *p)
{
    char commit[] = "COMMIT";
    const item statement = {.text = commit,
                            .verb = commit,
                            .kind = PQB_KIND_CONTROL,
                            .at = p->next,
                            .last_line = p->next.line,
                            .end_offset = p->offset};

    if (PQtransactionStatus(p->session.pg) == PQTRANS_IDLE)
        return STATUS_OK;
    if (!p->has_begun) {
        say(p->books.has_open ? &p->books.open : NULL,
            "the transaction has no COMMIT, so it is rolled back");
        return STATUS_OK;
    }

    p->books.has_counted_all = true;
    const status result = runner_send(&p->runner, &statement, NULL);
    return result == STATUS_OK && p->books.has_open ? STATUS_SCRIPT : result;
}

static uint64_t total_size(const options *given)
{
    uint64_t total = 0;

    for (size_t n = 0; n < given->file_count; n++)
        total += input_size(given->files[n]);
    return total;
}

static status run_files(program *p)
{
    const int64_t started_ms = system_now_ms();
    status result = STATUS_OK;

    if (!p->given.quiet && isatty(STDERR_FILENO))
        progress_start(total_size(&p->given));
    for (size_t file = 0; result == STATUS_OK && file < p->given.file_count; file++)
        result = run_file(p, file);
    if (result == STATUS_OK)
        result = end_transaction(p);

    progress_hide();
    if (result != STATUS_OK && session_is_interrupted())
        say(NULL, "interrupted");
    if (!p->given.quiet && (result == STATUS_OK || p->books.ran > 0))
        account_say_summary(&p->books, &p->given, (double)(system_now_ms() - started_ms) / 1000);
    if (p->given.reasons)
        account_say_reasons(&p->books);
    if (result != STATUS_OK)
        account_say_how_far(&p->books, &p->given, p->next);
    return result;
}

int main(int argc, char **argv)
{
    static program p;
    status result = STATUS_CONNECTION;

    /* libpq takes the encoding of a terminal from it. */
    setlocale(LC_CTYPE, "");
    p.given = options_read(argc, argv);
    p.next = p.given.from;
    p.is_skipping = place_is_before((place){.line = 1}, p.given.from);
    if (session_open(&p.session, &p.given)) {
        result = runner_start(&p.runner, &p.session, &p.books, p.given.keep_going);
        if (result == STATUS_OK)
            result = run_files(&p);
        session_close(&p.session);
        runner_free(&p.runner);
    }
    free(p.commands.key);
    free((void *)p.given.files);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say(NULL, "not all rows could be written to standard output");
        return result != STATUS_OK ? (int)result : STATUS_FATAL;
    }
    return (int)result;
}
