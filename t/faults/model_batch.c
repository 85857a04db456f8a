/* The model test's calls that build and read batches. */
#include "model.h"
#include "workload.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_RUN = 20, LARGE_VALUE = 400000, NO_LEADER_ANY_MORE = NO_ROW - 1 };

unsigned model_flags(model *w)
{
    static const unsigned sound[] = {0,
                                     0,
                                     PQB_MERGE,
                                     PQB_MERGE,
                                     PQB_INDEPENDENT,
                                     PQB_INDEPENDENT | PQB_MERGE,
                                     PQB_MERGE | PQB_REGROUP,
                                     PQB_INDEPENDENT | PQB_MERGE | PQB_REGROUP,
                                     PQB_CHAINED,
                                     PQB_CHAINED | PQB_MERGE,
                                     PQB_NO_PREPARE | PQB_BINARY_RESULTS,
                                     PQB_AUTO_ROLLBACK,
                                     PQB_DISCARD_ROWS | PQB_MERGE,
                                     PQB_SETTLE,
                                     PQB_SETTLE | PQB_MERGE,
                                     PQB_SERIALIZABLE};

    if (roll(&w->dice, 8) == 0)
        return (unsigned)(roll(&w->dice, 16384) & roll(&w->dice, 32768));
    return sound[roll(&w->dice, COUNT_OF(sound))];
}

void model_free_batch(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)link;
    books_forget(m);
    pqb_batch_free(m->batch);
    m->batch = NULL;
}

void model_new_batch(model *w, model_link *link, model_batch *m)
{
    model_free_batch(w, link, m);
    m->flags = model_flags(w);
    m->batch = pqb_batch_new(m->flags);
    pqb_batch_set_data(m->batch, m);
}

static void clear(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)link;
    books_forget(m);
    pqb_batch_clear(m->batch);
    CHECK_INT(pqb_batch_size(m->batch), 0);
    CHECK(pqb_batch_data(m->batch) == (m->batch ? m : NULL));
}

/* Holds an add to the contract, and notes it. */
static void note_add(model_batch *m, int status, int64_t row)
{
    if (m->running || m->spoilt || !m->batch)
        CHECK(status != PQB_OK);
    if (m->running)
        CHECK_INT(pqb_batch_size(m->batch), m->size);
    else if (!m->spoilt)
        m->owed_by = NULL;

    m->spoilt |= !m->running && status != PQB_OK;
    if (status == PQB_OK)
        m->rows[m->size++] = row;
    CHECK_INT(pqb_batch_size(m->batch), m->size);
}

/* Rows share a fate if they all precede the batch's first seal and transaction control. */
static int64_t new_row(model_batch *m)
{
    const bool joins = m->seal_number == 0 && !(m->flags & PQB_INDEPENDENT) && !m->spoilt &&
                       m->batch && m->leader != NO_LEADER_ANY_MORE;
    const int64_t row = books_new_row(joins ? m->leader : NO_ROW);

    if (joins && m->leader == NO_ROW)
        m->leader = row;
    return row;
}

static bool is_full(const model_batch *m)
{
    return m->size == MODEL_STATEMENTS;
}

static void add_letter(model_batch *m, char letter)
{
    if (is_full(m) || (m->running && strchr("emr", letter)))
        return;
    if (strchr("BCRPT", letter))
        m->leader = NO_LEADER_ANY_MORE;

    const int64_t row = workload_writes(letter) ? new_row(m) : NO_ROW;
    note_add(m, workload_add(m->batch, letter, row), row);
}

static void add(model *w, model_link *link, model_batch *m)
{
    static const char letters[] = "iiiiiiiiiiiissrreeyyoxmd";
    (void)link;
    add_letter(m, letters[roll(&w->dice, strlen(letters))]);
}

static void add_control(model *w, model_link *link, model_batch *m)
{
    static const char letters[] = "BBCCCRPT";
    (void)link;
    add_letter(m, letters[roll(&w->dice, strlen(letters))]);
}

static void add_run(model *w, model_link *link, model_batch *m)
{
    const bool mixed = roll(&w->dice, 4) == 0;

    (void)link;
    for (size_t n = roll(&w->dice, LONGEST_RUN); n > 0; n--) {
        add_letter(m, roll(&w->dice, 50) ? 'i' : 'x');
        if (mixed && n % 4 == 0)
            add_letter(m, 'l');
    }
}

/* The large value fills the socket, so that other calls meet a batch that is half sent. */
static void add_other(model *w, model_link *link, model_batch *m)
{
    static const char large[LARGE_VALUE];
    static const char *const plain[] = {
        "SELECT pg_sleep(0.002)",        "DEALLOCATE ALL", "", "SELEC", "NOTIFY model",
        "LOCK pair IN ACCESS SHARE MODE"};
    const char *const words[] = {"a", NULL};
    const int64_t numbers[] = {1, 2};
    int status;

    (void)link;
    if (is_full(m))
        return;
    switch (roll(&w->dice, 4)) {
    case 0:
        status =
            pqb_add(m->batch, "SELECT length($1::bytea)", pqb_lend(pqb_bytes(large, sizeof large)));
        break;
    case 1:
        status = pqb_add(m->batch, "SELECT $1::int8[], $2::text[], $3::float8, $4, $5::text, $6",
                         pqb_int_array(numbers, 2), pqb_text_array(words, 2), pqb_float(0.5),
                         pqb_typed(25, pqb_text_n("ab", 1)), pqb_null(), pqb_binary(16, "\1", 1));
        break;
    case 2:
        status =
            pqb_add_params(m->batch, "SELECT $1::text, $2::int", 2, NULL, words, NULL, NULL, 1);
        break;
    default:
        status = pqb_add(m->batch, plain[roll(&w->dice, COUNT_OF(plain))]);
    }
    note_add(m, status, NO_ROW);
}

static int64_t failing_source(void *data, void *buffer, size_t capacity)
{
    (void)data, (void)buffer, (void)capacity;
    return -1;
}

static void add_failing_copy(model *w, model_link *link, model_batch *m)
{
    (void)w, (void)link;
    if (!is_full(m))
        note_add(m, pqb_add_copy_source(m->batch, "COPY ledger FROM STDIN", failing_source, NULL),
                 NO_ROW);
}

static int wrong_add(pqb_batch *batch, size_t which)
{
    switch (which) {
    case 0:
        return pqb_add(batch, NULL);
    case 1:
        return pqb_add(batch, "SELECT $1", pqb_text(NULL));
    case 2:
        return pqb_add(batch, "COPY ledger FROM STDIN");
    case 3:
        return pqb_add_values(batch, "SELECT $1", 1, NULL);
    case 4:
        return pqb_add_params(batch, "SELECT 1", -1, NULL, NULL, NULL, NULL, 0);
    case 5:
        return pqb_add_copy_out(batch, "SELECT 1", NULL, NULL);
    case 6:
        return pqb_on_rows(batch, NULL, NULL);
    default:
        return pqb_expect(batch, 2, 1);
    }
}

static void add_wrongly(model *w, model_link *link, model_batch *m)
{
    const int status = wrong_add(m->batch, roll(&w->dice, 8));
    (void)link;
    CHECK(status != PQB_OK);
    note_add(m, status, NO_ROW);
}

static void set_deadline(model *w, model_link *link, model_batch *m)
{
    static const int times[] = {0, 1, 3, 10000};
    (void)link;
    pqb_batch_set_deadline(m->batch, times[roll(&w->dice, COUNT_OF(times))]);
}

void model_read(const pqb_batch *batch, size_t i)
{
    const char *text = NULL;
    size_t length = 0;
    int64_t integer = 0;
    double real = 0;
    bool truth = false;
    char bytes[4];

    CHECK(*pqb_outcome_name(pqb_outcome_of(batch, i)) && *pqb_strerror(pqb_status(batch)));
    CHECK(strlen(pqb_error_sqlstate(batch)) % 5 == 0);
    CHECK(pqb_error_message(batch) && pqb_statement_error_message(batch, i));
    CHECK(pqb_error_index(batch) == PQB_NO_STATEMENT ||
          pqb_error_index(batch) <= pqb_batch_size(batch));
    CHECK(!pqb_error_is_transient(batch) || *pqb_error_sqlstate(batch) == '4');
    CHECK_INT(pqb_sql(batch, i) != NULL, i < pqb_batch_size(batch));
    CHECK(pqb_affected(batch, i) >= -1);
    CHECK(!pqb_merged(batch, i, &text) || !*text);
    CHECK(pqb_parameter(batch, i, 0, &text, &length, &truth) != PQB_OK || text);

    const int successes = (pqb_get_int(batch, i, 0, 0, &integer) == PQB_OK) +
                          (pqb_get_float(batch, i, 0, 0, &real) == PQB_OK) +
                          (pqb_get_bool(batch, i, 0, 0, &truth) == PQB_OK) +
                          (pqb_get_text(batch, i, 0, 0, &text, &length) == PQB_OK) +
                          (pqb_get_bytes(batch, i, 0, 0, bytes, sizeof bytes, &length) == PQB_OK);
    CHECK(successes == 0 || pqb_row_count(batch, i) > 0);
}

static void read_results(model *w, model_link *link, model_batch *m)
{
    const size_t i = roll(&w->dice, m->size + 2);

    (void)link;
    model_read(m->batch, i);
    CHECK(!pqb_result(m->batch, i) || i < m->size);
    if (roll(&w->dice, 3) == 0)
        PQclear(pqb_take_result(m->batch, i));
    model_read(m->batch, i);
}

const model_call batch_calls[] = {{"new", 14, model_new_batch},
                                  {"free", 2, model_free_batch},
                                  {"clear", 8, clear},
                                  {"add", 50, add},
                                  {"add control", 8, add_control},
                                  {"add a run", 14, add_run},
                                  {"add other", 10, add_other},
                                  {"add a failing COPY", 1, add_failing_copy},
                                  {"add wrongly", 2, add_wrongly},
                                  {"set deadline", 3, set_deadline},
                                  {"read", 14, read_results},
                                  {NULL, 0, NULL}};
