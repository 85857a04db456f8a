/* The ways under test: libpqbatch, used as its manual advises. */
#include "by_hand.h"
#include "db.h"

enum { LEND_FROM = 4 * KILOBYTE };

static unsigned flags_of(const client *self)
{
    return self->way->flags | (workload_is_binary(self->work) ? (unsigned)PQB_BINARY_RESULTS : 0);
}

static void open_attached(client *self)
{
    self->pg = db_connect(self->way->host);
    self->conn = pqb_attach(self->pg);
    self->batch = pqb_batch_new(flags_of(self));
}

static void close_attached(client *self)
{
    pqb_batch_free(self->batch);
    pqb_detach(self->conn);
    PQfinish(self->pg);
}

static pqb_value value_of(const field *value)
{
    switch (value->kind) {
    case FIELD_INT:
        return pqb_int(value->integer);
    case FIELD_FLOAT:
        return pqb_float(value->real);
    case FIELD_BOOL:
        return pqb_bool(value->integer != 0);
    case FIELD_TEXT:
        return pqb_text(value->bytes);
    case FIELD_BYTES:
        break;
    }
    const pqb_value bytes = pqb_bytes(value->bytes, value->length);
    return value->length >= LEND_FROM ? pqb_lend(bytes) : bytes;
}

static void add_statement(pqb_batch *batch, const workload *work, int64_t n)
{
    field fields[MAX_FIELDS];
    pqb_value values[MAX_FIELDS];
    const int count = workload_fields(work, n, fields);
    for (int i = 0; i < count; i++)
        values[i] = value_of(&fields[i]);
    pqb_add_values(batch, workload_sql(work, workload_variant(work, n)), (size_t)count, values);
}

static void check_getter(int code)
{
    if (code != PQB_OK)
        fail("cannot read a value: %s", pqb_strerror(code));
}

static void read_row(client *self, pqb_batch *batch, size_t i, size_t row)
{
    int64_t key = 0;
    const char *text = "";
    size_t length = 0;
    check_getter(pqb_get_int(batch, i, row, 0, &key));
    if (workload_is_binary(self->work)) {
        /* pqb_get_bytes would make a copy, which the baselines do not. */
        const PGresult *result = pqb_result(batch, i);
        text = PQgetvalue(result, (int)row, 1);
        length = (size_t)PQgetlength(result, (int)row, 1);
    } else {
        check_getter(pqb_get_text(batch, i, row, 1, &text, &length));
    }
    self->seen.checksum += row_checksum(key, text, length);

    const size_t columns = self->work->values == VALUES_WIDE ? MAX_FIELDS : 2;
    for (size_t column = 2; column < columns; column++) {
        check_getter(pqb_get_text(batch, i, row, column, &text, NULL));
        self->seen.checksum += text[0] != '\0';
    }
}

static void read_statement(client *self, pqb_batch *batch, size_t i)
{
    const pqb_outcome outcome = pqb_outcome_of(batch, i);
    if (outcome == PQB_FAILED) {
        self->seen.failed++;
        return;
    }
    if (outcome != PQB_COMMITTED)
        fail("statement %zu is %s: %s", i, pqb_outcome_name(outcome), pqb_error_message(batch));
    self->seen.affected += pqb_affected(batch, i);
    const size_t rows = pqb_row_count(batch, i);
    for (size_t row = 0; row < rows; row++)
        read_row(self, batch, i, row);
}

/* Clearing comes last, so that a round pays for freeing its own results. */
static void run_batch(client *self, int64_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_statement(self->batch, self->work, first++);
    if (pqb_run(self->conn, self->batch) != PQB_OK && !self->work->bad_every)
        fail("%s", pqb_error_message(self->batch));
    for (size_t i = 0; i < count; i++)
        read_statement(self, self->batch, i);
    pqb_batch_clear(self->batch);
}

static void run_binding(client *self, int64_t first, size_t count)
{
    for (size_t i = 0; i < count; i++, first++) {
        parameters given;
        encode(self->work, first, &given);
        pqb_add_params(self->batch, workload_sql(self->work, workload_variant(self->work, first)),
                       given.count, NULL, given.values, given.lengths, given.formats, 0);
    }
    if (pqb_run(self->conn, self->batch) != PQB_OK)
        fail("%s", pqb_error_message(self->batch));
    for (size_t i = 0; i < count; i++) {
        self->seen.affected += pqb_affected(self->batch, i);
        read_rows(self, pqb_result(self->batch, i));
    }
    pqb_batch_clear(self->batch);
}

static void read_streamed(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    (void)position;
    read_statement(data, batch, i);
}

static void run_stream(client *self, int64_t first, size_t count)
{
    pqb_stream *stream = pqb_stream_new(self->conn, flags_of(self));
    pqb_stream_on_report(stream, read_streamed, self);
    for (size_t i = 0; i < count; i++)
        add_statement(pqb_stream_next(stream), self->work, first++);
    if (pqb_stream_finish(stream) != PQB_OK)
        fail("%s", pqb_stream_error_message(stream));
    pqb_stream_free(stream);
}

way library_batch(unsigned flags)
{
    return (way){.name = flags & PQB_MERGE ? "libpqbatch with PQB_MERGE" : "libpqbatch",
                 .open = open_attached,
                 .run = run_batch,
                 .close = close_attached,
                 .flags = flags};
}

way library_binding(unsigned flags)
{
    way binding = library_batch(flags);
    binding.run = run_binding;
    return binding;
}

way library_stream(unsigned flags)
{
    way streaming = library_batch(flags);
    streaming.run = run_stream;
    return streaming;
}
