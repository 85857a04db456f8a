/* What became of a finished batch's statements. */
#include "batch/batch.h"

pqb_outcome pqb_outcome_of(const pqb_batch *batch, size_t i)
{
    if (i >= pqb_batch_size(batch) || batch->state != PQBI_FINISHED)
        return PQB_PENDING;
    return (pqb_outcome)batch->statements[i].outcome;
}

pqb_outcome pqb_batch_outcome(const pqb_batch *batch)
{
    return batch != NULL ? batch->outcome : PQB_SKIPPED;
}

const char *pqb_outcome_name(pqb_outcome outcome)
{
    static const char names[][sizeof "uncommitted"] = {
        [PQB_PENDING] = "pending",         [PQB_COMMITTED] = "committed",
        [PQB_UNCOMMITTED] = "uncommitted", [PQB_FAILED] = "failed",
        [PQB_ROLLED_BACK] = "rolled back", [PQB_SKIPPED] = "skipped",
        [PQB_UNKNOWN] = "unknown"};
    return (size_t)outcome < sizeof names / sizeof *names ? names[outcome] : "not an outcome";
}

int64_t pqb_affected(const pqb_batch *batch, size_t i)
{
    return i < pqb_batch_size(batch) ? batch->statements[i].affected : -1;
}

bool pqb_nothing_kept(const pqb_batch *batch)
{
    if (batch == NULL)
        return true;
    if (batch->state != PQBI_FINISHED || batch->partly_kept)
        return false;

    for (size_t i = 0; i < batch->count; i++) {
        const pqb_outcome outcome = (pqb_outcome)batch->statements[i].outcome;
        if (outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED || outcome == PQB_UNKNOWN)
            return false;
    }
    return true;
}

void pqbi_batch_settle(pqb_batch *batch, pqb_outcome outcome)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome == PQB_UNKNOWN)
            batch->statements[i].outcome = (uint8_t)outcome;
    if (batch->outcome == PQB_UNKNOWN)
        batch->outcome = outcome;
    PQclear(batch->xact_info);
    batch->xact_info = NULL;
}

/* ---- The first failure, in words. Without memory for them, the code's own text stands in. ---- */

enum { EXCERPT = 60 };

const char *pqb_strerror(int code)
{
    static const char texts[][56] = {
        [-PQB_OK] = "no error",
        [-PQB_E_STATEMENT] = "a statement failed",
        [-PQB_E_COMMIT] = "the server refused to commit",
        [-PQB_E_CONNECTION] = "the connection is lost",
        [-PQB_E_DEADLINE] = "the deadline passed",
        [-PQB_E_MEMORY] = "out of memory",
        [-PQB_E_LIMIT] = "too large for the protocol or the server",
        [-PQB_E_USAGE] = "a bad argument, or a call at the wrong time",
        [-PQB_E_PENDING] = "the batch has not finished",
        [-PQB_E_CANCELLED] = "the batch was cancelled",
        [-PQB_E_CHAIN] = "skipped, because the batch before it did not succeed",
        [-PQB_E_NULL] = "the value is NULL",
        [-PQB_E_RANGE] = "no such row or column, or the value does not fit",
        [-PQB_E_TYPE] = "the value is of another type",
        [-PQB_E_AMBIGUOUS] = "ambiguous text: use binary results, or DateStyle ISO",
    };
    const int known = (int)(sizeof texts / sizeof *texts);
    return code <= 0 && code > -known ? texts[-code] : "unknown error code";
}

bool pqbi_error_is(const PGresult *error, const char *sqlstate_or_class)
{
    const char *const sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);
    return sqlstate != NULL && strncmp(sqlstate, sqlstate_or_class, strlen(sqlstate_or_class)) == 0;
}

bool pqbi_error_quotes(const PGresult *error, const char *text)
{
    const char *const message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
    return message != NULL && strstr(message, text) != NULL;
}

bool pqbi_was_cancelled(const pqb_batch *batch, size_t i)
{
    const pqbi_statement *const statement = &batch->statements[i];
    return statement->outcome == PQB_FAILED &&
           !(statement->marks & (PQBI_MISSED_COUNT | PQBI_CALLBACK_FAILED)) &&
           pqbi_error_is(statement->rows.own, PQBI_QUERY_CANCELED);
}

/* The start of the SQL on one line. It is cut where no multibyte character can be split. */
static void append_excerpt(pqbi_buffer *message, const char *sql)
{
    static const char spaces[] = " \t\r\n\f";
    char excerpt[EXCERPT];
    size_t length = 0;
    size_t whole = 0;

    sql += strspn(sql, spaces);
    while (*sql != '\0' && length < EXCERPT) {
        const size_t gap = strspn(sql, spaces);
        excerpt[length] = *sql;
        if (gap > 0)
            excerpt[length] = ' ';
        if ((unsigned char)excerpt[length++] < 0x80)
            whole = length;
        sql += gap > 0 ? gap : 1;
    }
    pqbi_buffer_append(message, excerpt, *sql != '\0' ? whole : length);
    if (*sql != '\0')
        pqbi_buffer_text(message, "...");
}

/* The SQL, the detail and the hint are where values stand. */
static bool may_show_values(const pqb_batch *batch)
{
    return batch->verbosity == PQERRORS_DEFAULT || batch->verbosity == PQERRORS_VERBOSE;
}

void pqbi_batch_name_statement(pqb_batch *batch, size_t i, const char *sql)
{
    pqbi_buffer_format(&batch->message, "statement %zu", i);
    if (sql != NULL && may_show_values(batch)) {
        pqbi_buffer_text(&batch->message, " (");
        append_excerpt(&batch->message, sql);
        pqbi_buffer_text(&batch->message, ")");
    }
}

int pqbi_batch_refuse_statement(pqb_batch *batch, int code, size_t i, const char *sql,
                                const char *why)
{
    pqbi_batch_fail(batch, code, "");
    batch->error_index = i;
    pqbi_batch_name_statement(batch, i, sql);
    pqbi_buffer_format(&batch->message, " was refused: %s", why);
    return code;
}

const char *pqbi_error_summary(const PGresult *error, PGVerbosity verbosity)
{
    const char *const sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);
    return verbosity == PQERRORS_SQLSTATE && sqlstate != NULL
               ? sqlstate
               : PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
}

static void append_fields(pqb_batch *batch, const PGresult *error)
{
    static const struct {
        char label[sizeof "CONSTRAINT NAME"];
        int field;
        bool only_verbose;
    } fields[] = {{"DETAIL", PG_DIAG_MESSAGE_DETAIL, false},
                  {"HINT", PG_DIAG_MESSAGE_HINT, false},
                  {"QUERY", PG_DIAG_INTERNAL_QUERY, true},
                  {"CONTEXT", PG_DIAG_CONTEXT, true},
                  {"SCHEMA NAME", PG_DIAG_SCHEMA_NAME, true},
                  {"TABLE NAME", PG_DIAG_TABLE_NAME, true},
                  {"COLUMN NAME", PG_DIAG_COLUMN_NAME, true},
                  {"DATATYPE NAME", PG_DIAG_DATATYPE_NAME, true},
                  {"CONSTRAINT NAME", PG_DIAG_CONSTRAINT_NAME, true},
                  {"LOCATION", PG_DIAG_SOURCE_FUNCTION, true}};

    for (size_t n = 0; n < sizeof fields / sizeof *fields; n++) {
        const char *const text = PQresultErrorField(error, fields[n].field);
        if (text != NULL && (!fields[n].only_verbose || batch->verbosity == PQERRORS_VERBOSE))
            pqbi_buffer_format(&batch->message, "\n%s: %s", fields[n].label, text);
    }
}

void pqbi_batch_quote_server(pqb_batch *batch, const PGresult *error)
{
    const char *const summary = pqbi_error_summary(error, batch->verbosity);
    const char *const sqlstate = PQresultErrorField(error, PG_DIAG_SQLSTATE);

    if (sqlstate != NULL && summary == sqlstate)
        pqbi_buffer_format(&batch->message, "SQLSTATE %s", sqlstate);
    else
        pqbi_buffer_text(&batch->message, summary != NULL ? summary : "no reason was given");
    if (sqlstate != NULL && summary != sqlstate)
        pqbi_buffer_format(&batch->message, " (SQLSTATE %s)", sqlstate);
    if (sqlstate != NULL && batch->sqlstate[0] == '\0')
        (void)snprintf(batch->sqlstate, sizeof batch->sqlstate, "%s", sqlstate);
    if (may_show_values(batch))
        append_fields(batch, error);
}

int pqb_status(const pqb_batch *batch)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    return batch->is_handed_over || batch->state == PQBI_IN_FLIGHT ? PQB_E_PENDING : batch->status;
}

size_t pqb_error_index(const pqb_batch *batch)
{
    return batch != NULL ? batch->error_index : PQB_NO_STATEMENT;
}

const char *pqb_error_sqlstate(const pqb_batch *batch)
{
    return batch != NULL ? batch->sqlstate : "";
}

const char *pqb_error_message(const pqb_batch *batch)
{
    const int status = pqb_status(batch);
    if (batch == NULL)
        return "the batch is NULL: out of memory";
    if (status == PQB_OK || status == PQB_E_PENDING)
        return "";
    return batch->message.failed || batch->message.length == 0 ? pqb_strerror(status)
                                                               : batch->message.bytes;
}

bool pqb_error_is_transient(const pqb_batch *batch)
{
    const char *const sqlstate = pqb_error_sqlstate(batch);
    return strcmp(sqlstate, "40001") == 0 || strcmp(sqlstate, "40P01") == 0;
}

const char *pqb_statement_error_message(const pqb_batch *batch, size_t i)
{
    if (i >= pqb_batch_size(batch) || batch->statements[i].outcome != PQB_FAILED)
        return "";

    const pqbi_statement *const statement = &batch->statements[i];
    if (statement->marks & PQBI_MISSED_COUNT)
        return "its row count is not the expected one";
    if (statement->marks & PQBI_BAD_REFERENCE)
        return pqbi_extra_of(batch, i)->ties.bad.why;
    if (statement->marks & PQBI_CALLBACK_FAILED)
        return "the caller's COPY function reported a failure";
    const char *const summary = pqbi_error_summary(statement->rows.own, batch->verbosity);
    return summary != NULL ? summary : "it failed, and its error was taken from the batch";
}
