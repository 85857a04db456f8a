/* The baselines: the best that libpq alone can do. */
#include "by_hand.h"

#include "db.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/*
 * A long pipeline looks for answers after this many statements or bytes, so that
 * reading them overlaps the server's work, and the server never waits to write.
 */
enum { READ_EVERY_STATEMENTS = 256, READ_EVERY_BYTES = 256 * KILOBYTE };

enum { COPY_CHUNK = 32 * KILOBYTE, INT_DIGITS = 20, FLOAT_DIGITS = 32 };

static const char *const statement_names[SQL_VARIANTS] = {"a", "b"};

static void check(const client *self, bool succeeded)
{
    if (!succeeded)
        fail("%s: %s", self->way->name, PQerrorMessage(self->pg));
}

static void open_prepared(client *self)
{
    self->pg = db_connect(self->way->host);
    const int variants = self->work->twist == TWIST_ALTERNATING ? SQL_VARIANTS : 1;
    for (int i = 0; i < variants; i++) {
        PGresult *result =
            PQprepare(self->pg, statement_names[i], workload_sql(self->work, i), 0, NULL);
        check(self, PQresultStatus(result) == PGRES_COMMAND_OK);
        PQclear(result);
    }
}

static void open_pipelined(client *self)
{
    open_prepared(self);
    check(self, PQenterPipelineMode(self->pg));
}

void close_connection(client *self)
{
    PQfinish(self->pg);
}

void encode(const workload *work, int64_t n, parameters *out)
{
    field fields[MAX_FIELDS];
    out->count = workload_fields(work, n, fields);
    out->bytes = 0;
    for (int i = 0; i < out->count; i++) {
        const field *value = &fields[i];
        uint64_t bits = (uint64_t)value->integer;
        out->values[i] = (const char *)&out->numbers[i];
        out->lengths[i] = sizeof bits;
        out->formats[i] = value->kind != FIELD_TEXT;
        if (value->kind == FIELD_FLOAT) {
            memcpy(&bits, &value->real, sizeof bits);
        } else if (value->kind == FIELD_BOOL) {
            out->values[i] += sizeof bits - 1;
            out->lengths[i] = 1;
        } else if (value->kind != FIELD_INT) {
            out->values[i] = value->bytes;
            out->lengths[i] = (int)value->length;
        }
        out->numbers[i] = htobe64(bits);
        out->bytes += (size_t)out->lengths[i];
    }
}

/* Returns the size of the statement's values. */
static size_t send_statement(client *self, int64_t n)
{
    parameters sent;
    encode(self->work, n, &sent);
    check(self, PQsendQueryPrepared(self->pg, statement_names[workload_variant(self->work, n)],
                                    sent.count, sent.values, sent.lengths, sent.formats,
                                    workload_is_binary(self->work)));
    return sent.bytes;
}

static int64_t key_in(const PGresult *result, int row)
{
    if (!PQfformat(result, 0))
        return strtoll(PQgetvalue(result, row, 0), NULL, 10);
    uint64_t bits;
    memcpy(&bits, PQgetvalue(result, row, 0), sizeof bits);
    return (int64_t)be64toh(bits);
}

void read_rows(client *self, const PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++) {
        self->seen.checksum += row_checksum(key_in(result, row), PQgetvalue(result, row, 1),
                                            (size_t)PQgetlength(result, row, 1));
        for (int column = 2; column < PQnfields(result); column++)
            self->seen.checksum += PQgetvalue(result, row, column)[0] != '\0';
    }
}

void read_result(client *self, PGresult *result)
{
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR && self->work->bad_every) {
        self->seen.failed++;
        return;
    }
    check(self, status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK);
    self->seen.affected += strtoll(PQcmdTuples(result), NULL, 10);
    read_rows(self, result);
}

/* Takes one answer, waiting for it if need be. */
static void read_answer(client *self)
{
    PGresult *result = PQgetResult(self->pg);
    if (PQresultStatus(result) != PGRES_PIPELINE_SYNC) {
        read_result(self, result);
        check(self, PQgetResult(self->pg) == NULL);
    }
    PQclear(result);
}

/* Takes the answers that have come, and returns how many are still owed. */
static size_t read_arrived(client *self, size_t owed)
{
    check(self, PQconsumeInput(self->pg));
    for (; owed > 0 && !PQisBusy(self->pg); owed--)
        read_answer(self);
    return owed;
}

static int sync_without_flush(PGconn *pg)
{
#ifdef LIBPQ_HAS_SEND_PIPELINE_SYNC
    return PQsendPipelineSync(pg);
#else
    return PQpipelineSync(pg);
#endif
}

typedef enum { AFTER_EACH_NOTHING, AFTER_EACH_FLUSH, AFTER_EACH_SYNC } after_each;

static void run_pipeline(client *self, int64_t first, size_t count, after_each step)
{
    size_t owed = 0;
    size_t bytes = 0;
    for (size_t i = 1; i <= count; i++) {
        bytes += send_statement(self, first++);
        owed++;
        if (i == count)
            break;
        if (step == AFTER_EACH_SYNC) {
            check(self, sync_without_flush(self->pg));
            owed++;
        } else if (step == AFTER_EACH_FLUSH) {
            check(self, PQflush(self->pg) == 0);
        }
        if (step == AFTER_EACH_FLUSH || i % READ_EVERY_STATEMENTS == 0 ||
            bytes >= READ_EVERY_BYTES) {
            owed = read_arrived(self, owed);
            bytes = 0;
        }
    }
    check(self, PQpipelineSync(self->pg));
    for (owed++; owed > 0; owed--)
        read_answer(self);
}

static void run_tuned(client *self, int64_t first, size_t count)
{
    run_pipeline(self, first, count, AFTER_EACH_NOTHING);
}

static void run_flushing(client *self, int64_t first, size_t count)
{
    run_pipeline(self, first, count, AFTER_EACH_FLUSH);
}

static void run_syncing(client *self, int64_t first, size_t count)
{
    run_pipeline(self, first, count, AFTER_EACH_SYNC);
}

/* Writes share a transaction, as they do in a batch, so that they pay for one commit. */
static void run_one_at_a_time(client *self, int64_t first, size_t count)
{
    const bool writes = self->work->shape != LOOKUP;
    if (writes)
        db_execute(self->pg, "BEGIN");
    for (size_t i = 0; i < count; i++) {
        send_statement(self, first++);
        read_answer(self);
    }
    if (writes)
        db_execute(self->pg, "COMMIT");
}

static char *put_integer(char *out, int64_t value)
{
    char digits[INT_DIGITS];
    size_t start = sizeof digits;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do
        digits[--start] = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        *out++ = '-';
    memcpy(out, digits + start, sizeof digits - start);
    return out + (sizeof digits - start);
}

static char *put_escaped(char *out, const char *text)
{
    for (;;) {
        const size_t plain = strcspn(text, "\\\t\n\r");
        memcpy(out, text, plain);
        out += plain;
        text += plain;
        if (!*text)
            return out;
        *out++ = '\\';
        *out++ = *text++;
    }
}

static char *put_row(char *out, const workload *work, int64_t n)
{
    field fields[MAX_FIELDS];
    const int count = workload_fields(work, n, fields);
    for (int i = 0; i < count; i++) {
        if (fields[i].kind == FIELD_TEXT)
            out = put_escaped(out, fields[i].bytes);
        else if (fields[i].kind == FIELD_FLOAT)
            out += snprintf(out, FLOAT_DIGITS, "%.17g", fields[i].real);
        else
            out = put_integer(out, fields[i].integer);
        *out++ = i + 1 < count ? '\t' : '\n';
    }
    return out;
}

/* For the workloads with short text values. */
static void run_copy(client *self, int64_t first, size_t count)
{
    PGresult *start = PQexec(self->pg, self->work->values == VALUES_WIDE
                                           ? "COPY bench_item FROM STDIN"
                                           : "COPY bench_item (id, payload) FROM STDIN");
    check(self, PQresultStatus(start) == PGRES_COPY_IN);
    PQclear(start);

    char chunk[COPY_CHUNK + KILOBYTE];
    char *end = chunk;
    for (size_t i = 1; i <= count; i++) {
        end = put_row(end, self->work, first++);
        if (end - chunk >= COPY_CHUNK || i == count) {
            check(self, PQputCopyData(self->pg, chunk, (int)(end - chunk)) == 1);
            end = chunk;
        }
    }
    check(self, PQputCopyEnd(self->pg, NULL) == 1);
    read_answer(self);
}

static way pipelined(const char *name, void (*run)(client *, int64_t, size_t))
{
    return (way){.name = name, .open = open_pipelined, .run = run, .close = close_connection};
}

way tuned_pipeline(void)
{
    return pipelined("hand-tuned pipeline", run_tuned);
}

way flushing_pipeline(void)
{
    return pipelined("flush at each statement", run_flushing);
}

way syncing_pipeline(void)
{
    return pipelined("Sync after each statement", run_syncing);
}

way one_at_a_time(void)
{
    return (way){.name = "one at a time",
                 .open = open_prepared,
                 .run = run_one_at_a_time,
                 .close = close_connection,
                 .brief = true};
}

way text_copy(void)
{
    return (way){
        .name = "text COPY", .open = open_prepared, .run = run_copy, .close = close_connection};
}
