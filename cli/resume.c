#include "resume.h"

#include "progress.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n\f"

/* Passes the word and the blanks behind it, if *text starts with it. */
static bool take_word(const char **text, const char *word)
{
    const size_t length = strlen(word);

    if (strncasecmp(*text, word, length) != 0 || strspn(*text + length, BLANKS) == 0)
        return false;
    *text += length + strspn(*text + length, BLANKS);
    return true;
}

/* The name of the temporary table or view that the SQL creates, with the rest of it; else NULL. */
static const char *temporary_name(const char *sql)
{
    static const char *const fillers[] = {"table", "recursive", "view", "if", "not", "exists"};

    if (!take_word(&sql, "create"))
        return NULL;
    (void)(take_word(&sql, "local") || take_word(&sql, "global") ||
           (take_word(&sql, "or") && take_word(&sql, "replace")));
    if (!take_word(&sql, "temp") && !take_word(&sql, "temporary"))
        return NULL;
    for (size_t n = 0; n < sizeof fillers / sizeof *fillers; n++)
        (void)take_word(&sql, fillers[n]);
    return sql;
}

/* Without the temporary table, what is meant for it would change a lasting one of that name. */
static status check_temporary(PGconn *pg, const item *statement, const char *name)
{
    PGresult *const result = PQexecParams(pg,
                                          "SELECT pg_catalog.to_regclass(pg_catalog.substring($1, "
                                          "'^(?:\"[^\"]+\")+|^[^[:space:](]+'))",
                                          1, NULL, &name, NULL, NULL, 0);
    const bool is_safe = PQntuples(result) == 1 && PQgetisnull(result, 0, 0);

    if (PQntuples(result) != 1)
        say_text(&statement->at, PQerrorMessage(pg));
    else if (!is_safe)
        say(&statement->at, "--from-line cannot skip this, since it hides the lasting table %s",
            PQgetvalue(result, 0, 0));
    PQclear(result);
    return is_safe ? STATUS_OK : STATUS_FATAL;
}

/* Transaction control is repeated too, since it decides which settings last. */
status resume_skip(runner *run, const item *statement)
{
    const char *const temporary = temporary_name(statement->verb);

    progress_skip(statement->end_offset);
    if (temporary != NULL)
        return check_temporary(run->session->pg, statement, temporary);
    if (statement->kind != PQB_KIND_SETTING && statement->kind != PQB_KIND_CONTROL)
        return STATUS_OK;
    return runner_send_unseen(run, prepares_transaction(statement) ? "COMMIT" : statement->text,
                              statement->at);
}

/* A line within a statement or its data is more likely a mistake than a wish to skip that. */
status resume_check_place(place wanted, const script *from, place previous, const item *next)
{
    const bool starts_there = next->text != NULL && next->first_line <= wanted.line;

    if (from->in.line < wanted.line) {
        say(NULL, "--from-line: %s has no line %" PRIu64, from->in.name, wanted.line);
        return STATUS_FATAL;
    }
    if (!starts_there && previous.line < wanted.line && from->previous_end >= wanted.line) {
        say(NULL,
            "--from-line: line %" PRIu64 " is within the statement that starts on line %" PRIu64,
            wanted.line, previous.line);
        return STATUS_FATAL;
    }
    return STATUS_OK;
}
