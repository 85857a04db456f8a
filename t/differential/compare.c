/* Finds the first difference between the subject and its twin, and shows it. */
#include "round.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *differ(const char *what, const char *subject, const char *twin)
{
    if (strcmp(subject, twin) == 0)
        return NULL;
    return test_format("%s\n  library: %s\n    plain: %s", what, subject, twin);
}

static const char *differ_in_number(const char *what, int64_t subject, int64_t twin)
{
    if (subject == twin)
        return NULL;
    return differ(what, test_format("%" PRId64, subject), test_format("%" PRId64, twin));
}

static void print_bytes(FILE *out, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '<')
            fputc(bytes[i], out);
        else
            fprintf(out, "<%02x>", (unsigned char)bytes[i]);
    }
}

static int64_t serial_value(const PGresult *result, int row, int column)
{
    const char *bytes = PQgetvalue(result, row, column);
    int64_t value = 0;

    if (PQfformat(result, column) == 0)
        return strtoll(bytes, NULL, 10);
    for (int i = 0; i < PQgetlength(result, row, column); i++)
        value = value * 256 + (unsigned char)bytes[i];
    return value;
}

/* The caller frees it. */
static char *row_text(const PGresult *result, int row, const serial_history *serials)
{
    const int serial_column = PQfnumber(result, "sn");
    test_text written;
    FILE *const out = test_text_open(&written);

    for (int column = 0; column < PQnfields(result); column++) {
        const int64_t born =
            column == serial_column ? serial_value(result, row, column) / SERIALS_PER_EPISODE : -1;
        if (PQgetisnull(result, row, column))
            fputs("<null>", out);
        else if (born >= 0 && serials->gaps[born])
            fprintf(out, "<serial of episode %" PRId64 ">", born);
        else
            print_bytes(out, PQgetvalue(result, row, column),
                        (size_t)PQgetlength(result, row, column));
        fputs(" | ", out);
    }
    return test_text_close(&written);
}

static int by_text(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

static char **rows_text(const PGresult *result, bool ordered, const serial_history *serials)
{
    char **rows = test_alloc((size_t)PQntuples(result) * sizeof *rows);

    for (int row = 0; row < PQntuples(result); row++)
        rows[row] = row_text(result, row, serials);
    if (!ordered)
        qsort(rows, (size_t)PQntuples(result), sizeof *rows, by_text);
    return rows;
}

static const char *column_text(const PGresult *result, int column)
{
    return test_format("%s, type %u(%d), format %d", PQfname(result, column),
                       PQftype(result, column), PQfmod(result, column), PQfformat(result, column));
}

const char *compare_rows(const PGresult *subject, const PGresult *twin, bool ordered,
                         const serial_history *serials)
{
    const char *found = differ_in_number("columns", PQnfields(subject), PQnfields(twin));

    for (int column = 0; !found && column < PQnfields(twin); column++)
        found = differ("a column", column_text(subject, column), column_text(twin, column));
    if (found || (found = differ_in_number("rows", PQntuples(subject), PQntuples(twin))))
        return found;

    char **subject_rows = rows_text(subject, ordered, serials);
    char **twin_rows = rows_text(twin, ordered, serials);
    for (int row = 0; row < PQntuples(twin); row++) {
        found = found ? found : differ("a row", subject_rows[row], twin_rows[row]);
        free(subject_rows[row]);
        free(twin_rows[row]);
    }
    return found;
}

static const char *error_text(const PGresult *result)
{
    if (!result || PQresultStatus(result) != PGRES_FATAL_ERROR)
        return "";

    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    /* The name of a prepared statement is bound to differ. */
    const char *name = strstr(message, "prepared statement");
    return test_format("%s %.*s", PQresultErrorField(result, PG_DIAG_SQLSTATE),
                       (int)(name ? (size_t)(name - message) : strlen(message)), message);
}

static bool succeeded(pqb_outcome outcome)
{
    return outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED || outcome == PQB_ROLLED_BACK;
}

static const char *compare_answers(const statement *one, unsigned flags, const answer *subject,
                                   const answer *twin, const serial_history *serials)
{
    const char *found = differ("the error", error_text(subject->result), error_text(twin->result));

    /* Transaction control has no effect of its own to keep or to lose. */
    if (found ||
        (one->role >= ROLE_BEGIN && succeeded(subject->outcome) && succeeded(twin->outcome)))
        return found;
    found =
        differ("the outcome", pqb_outcome_name(subject->outcome), pqb_outcome_name(twin->outcome));
    if (found || *error_text(twin->result))
        return found;
    if ((found = differ_in_number("the count", subject->affected, twin->affected)) ||
        (found = differ("COPY data", subject->copied, twin->copied)))
        return found;
    if ((flags & PQB_DISCARD_ROWS) && !one->by_callback)
        return differ_in_number("rows kept", PQntuples(subject->result), 0);
    /* A callback that was given no row has seen no column either. */
    if (one->by_callback && (PQntuples(twin->result) == 0 || PQnfields(twin->result) == 0))
        return differ_in_number("rows", PQntuples(subject->result), 0);
    return compare_rows(subject->result, twin->result, strstr(one->sql, "ORDER BY"), serials);
}

static const char *compare_batches(const job *work, const report *subject, const report *twin)
{
    const char *found = NULL;
    bool wrote = false;
    bool kept = false;

    if ((found = differ_in_number("the failing index", (int64_t)subject->error_index,
                                  (int64_t)twin->error_index)) ||
        (found = differ("the SQLSTATE", subject->sqlstate, twin->sqlstate)) ||
        (found = differ("the batch's outcome", pqb_outcome_name(subject->outcome),
                        pqb_outcome_name(twin->outcome))))
        return found;
    for (size_t i = 0; i < work->count; i++) {
        const answer *got = &twin->answers[i];
        const bool stands = got->outcome == PQB_COMMITTED || got->outcome == PQB_UNCOMMITTED;
        kept |= stands || work->statements[i].role >= ROLE_BEGIN;
        wrote |= stands && got->affected > 0 && strncmp(work->statements[i].sql, "SELECT", 6) != 0;
    }
    return wrote || !kept ? differ_in_number("nothing kept", subject->nothing_kept, !wrote) : NULL;
}

const char *compare_reports(const job *work, const report *subject, const report *twin,
                            const serial_history *serials)
{
    const char *found = NULL;
    bool missed = false;

    for (size_t i = 0; i < work->count; i++) {
        const answer *ours = &subject->answers[i];
        const answer *theirs = &twin->answers[i];

        /* Statements may have run in vain before the client could see that a count was missed. */
        if (missed && theirs->outcome == PQB_SKIPPED && ours->outcome == PQB_ROLLED_BACK)
            continue;
        if ((found = compare_answers(&work->statements[i], work->flags, ours, theirs, serials)))
            return test_format("statement %zu: %s", i, found);
        missed |= theirs->outcome == PQB_FAILED && !*error_text(theirs->result);
    }
    if ((found = differ("the status", pqb_strerror(subject->status), pqb_strerror(twin->status))))
        return found;
    if (!work->overlaps && (found = differ_in_number("the transaction's state",
                                                     subject->transaction, twin->transaction)))
        return found;
    if (work->kind == JOB_STREAM)
        return differ_in_number("where to resume", (int64_t)subject->resume_at,
                                (int64_t)twin->resume_at);
    return work->kind == JOB_BATCH ? compare_batches(work, subject, twin) : NULL;
}

size_t first_differing_error(const job *work, const report *subject, const report *twin,
                             const serial_history *serials)
{
    for (size_t i = 0; i < work->count; i++) {
        const answer *const theirs = &twin->answers[i];
        answer ours = subject->answers[i];

        if (strcmp(error_text(ours.result), error_text(theirs->result)) != 0)
            return i;
        /* The error to come decides whether it is kept. */
        if (succeeded(ours.outcome) && succeeded(theirs->outcome))
            ours.outcome = theirs->outcome;
        if (compare_answers(&work->statements[i], work->flags, &ours, theirs, serials))
            break;
    }
    return work->count;
}

static void print_values(const statement *one)
{
    for (int n = 0; n < one->count; n++) {
        const char *value = one->values[n];
        printf("%s%s", n > 0 ? " | " : "", one->formats[n] ? "binary " : "");
        if (value)
            print_bytes(stdout, value, one->formats[n] ? (size_t)one->lengths[n] : strlen(value));
        else
            fputs("<null>", stdout);
        fputs(one->refers[n] ? " (a reference)" : "", stdout);
        if (one->types[n])
            printf(" (type %u)", one->types[n]);
    }
    if (one->copy_data)
        print_bytes(stdout, one->copy_data, strlen(one->copy_data));
    if (one->expects)
        printf(" [expects %" PRId64 " to %" PRId64 "]", one->least, one->most);
    fputs(one->by_callback ? " [callback]" : "", stdout);
}

void print_job(const job *work, const report *subject, const report *twin)
{
    static const char *const kinds[] = {"batch", "stream", "direct", "other connection"};

    if (work->kind == JOB_DIRECT || work->kind == JOB_FOREIGN) {
        printf("%s: %s %s\n", kinds[work->kind], work->statements->sql,
               error_text(twin->answers->result));
        return;
    }
    printf("%s, flags %u, cut at %zu%s: %s\n", kinds[work->kind], work->flags, work->cut_at,
           work->overlaps ? ", overlaps the next" : "", subject->message);
    for (size_t i = 0; i < work->count; i++) {
        const statement *one = &work->statements[i];

        if (i == 0 || one->sql != one[-1].sql)
            printf("  %s%s\n", one->sql, one->result_format ? " [binary rows]" : "");
        if (*subject->answers[i].why_single &&
            (i == 0 || subject->answers[i].why_single != subject->answers[i - 1].why_single))
            printf("    not merged: %s\n", subject->answers[i].why_single);
        printf("    %zu %s%s/%s: ", i, *subject->answers[i].why_single ? "" : "merged ",
               pqb_outcome_name(subject->answers[i].outcome),
               pqb_outcome_name(twin->answers[i].outcome));
        print_values(one);
        printf(" %s\n", error_text(twin->answers[i].result));
    }
}
