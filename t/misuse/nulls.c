/* Every call accepts the NULL that pqb_attach or pqb_batch_new may return. */
#include "spy.h"
#include "support.h"

#include <string.h>

SCENARIO(a_null_batch)
{
    test_session s = test_open(0);
    spy_on(s.pg);
    CHECK_INT(pqb_add(NULL, "SELECT 1"), PQB_E_MEMORY);
    CHECK_INT(pqb_add_params(NULL, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0), PQB_E_MEMORY);
    CHECK_INT(pqb_expect(NULL, 1, 1), PQB_E_MEMORY);
    CHECK_INT(pqb_on_rows(NULL, NULL, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_add_copy_in(NULL, "COPY t FROM STDIN", "", 0), PQB_E_MEMORY);
    CHECK_INT(pqb_batch_set_deadline(NULL, 1), PQB_E_MEMORY);
    CHECK_INT(pqb_run(s.conn, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_seal(s.conn, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_wait(s.conn, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_run_retrying(s.conn, NULL, 2, 1, NULL), PQB_E_MEMORY);
    CHECK_INT(pqb_settle(s.conn, NULL, 1), PQB_E_MEMORY);
    CHECK_INT(spy.sends, 0);
    check_usable(s.conn);
    test_close(&s);
}

static void check_has_no_statement(pqb_batch *batch, size_t i)
{
    int64_t integer;
    double real;
    bool flag;
    const char *text;
    size_t length;
    const int code = batch ? PQB_E_RANGE : PQB_E_MEMORY;
    CHECK_INT(pqb_outcome_of(batch, i), PQB_PENDING);
    CHECK_INT(pqb_affected(batch, i), -1);
    CHECK(pqb_result(batch, i) == NULL);
    CHECK(pqb_take_result(batch, i) == NULL);
    CHECK_INT(pqb_row_count(batch, i), 0);
    CHECK_STR(pqb_statement_error_message(batch, i), "");
    CHECK_STR(pqb_sql(batch, i), NULL);
    CHECK(!pqb_merged(batch, i, NULL));
    CHECK_INT(pqb_get_int(batch, i, 0, 0, &integer), code);
    CHECK_INT(pqb_get_float(batch, i, 0, 0, &real), code);
    CHECK_INT(pqb_get_bool(batch, i, 0, 0, &flag), code);
    CHECK_INT(pqb_get_text(batch, i, 0, 0, &text, &length), code);
    CHECK_INT(pqb_get_bytes(batch, i, 0, 0, NULL, 0, &length), code);
    CHECK_INT(pqb_get_timestamp(batch, i, 0, 0, &integer), code);
    CHECK_INT(pqb_get_uuid(batch, i, 0, 0, (unsigned char[16]){0}), code);
    CHECK_INT(pqb_get_decimal(batch, i, 0, 0, 2, &integer), code);
    CHECK_INT(pqb_get_digits(batch, i, 0, 0, NULL, 0, &length), code);
    CHECK_INT(pqb_get_int_array(batch, i, 0, 0, &(int64_t *){NULL}, &length), code);
    CHECK_INT(pqb_get_text_array(batch, i, 0, 0, &(char **){NULL}, &length), code);
    CHECK_INT(pqb_parameter(batch, i, 0, &text, &length, &flag), code);
}

SCENARIO(reading_a_null_batch)
{
    check_has_no_statement(NULL, 0);
    pqb_batch_clear(NULL);
    pqb_batch_free(NULL);
    pqb_batch_set_data(NULL, NULL);
    CHECK(pqb_batch_data(NULL) == NULL);
    CHECK_INT(pqb_batch_size(NULL), 0);
    CHECK_INT(pqb_status(NULL), PQB_E_MEMORY);
    CHECK(pqb_batch_outcome(NULL) != PQB_COMMITTED);
    CHECK(pqb_error_index(NULL) == PQB_NO_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(NULL), "");
    CHECK_CONTAINS(pqb_error_message(NULL), "memory");
    CHECK(!pqb_error_is_transient(NULL));
}

SCENARIO(reading_past_the_last_statement)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_has_no_statement(s.batch, 1);
    check_has_no_statement(s.batch, pqb_error_index(s.batch));
    pqb_batch_clear(s.batch);
    check_has_no_statement(s.batch, 0);
    test_close(&s);
}

SCENARIO(a_null_connection)
{
    pqb_conn *conn = pqb_attach(NULL);
    CHECK(conn == NULL);
    pqb_batch *batch = pqb_batch_new(0);
    FILL(batch, "SELECT 1");
    CHECK_INT(pqb_run(conn, batch), PQB_E_USAGE);
    CHECK_OUTCOMES(batch, "S");
    CHECK(pqb_error_message(batch)[0] != '\0');
    CHECK_INT(pqb_wait(conn, batch), PQB_E_USAGE);
    CHECK_INT(pqb_run_retrying(conn, batch, 2, 1, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_settle(conn, batch, 1), PQB_E_USAGE);
    CHECK_INT(pqb_process(conn), PQB_E_USAGE);
    CHECK_INT(pqb_drain(conn), PQB_E_USAGE);
    CHECK_INT(pqb_cancel(conn), PQB_E_USAGE);
    CHECK_INT(pqb_on_trace(conn, NULL, NULL), PQB_E_USAGE);
    CHECK_INT(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, 1), PQB_E_USAGE);
    CHECK_INT(pqb_option_value(conn, PQB_OPT_CACHE_SIZE), -1);
    CHECK_INT(pqb_counter(conn, PQB_COUNT_BATCHES), -1);
    CHECK_INT(pqb_socket(conn), -1);
    CHECK_INT(pqb_wake_socket(conn), -1);
    CHECK_INT(pqb_events(conn), 0);
    CHECK_INT(pqb_timeout_ms(conn), -1);
    CHECK_INT(pqb_in_flight(conn), 0);
    CHECK(pqb_next_done(conn) == NULL);
    CHECK(!pqb_is_clean(conn));
    CHECK(pqb_conn_error_message(conn)[0] != '\0');
    CHECK_OK(pqb_detach(conn));
    pqb_batch_free(batch);
}

SCENARIO(every_code_and_outcome_has_its_own_name)
{
    for (int code = PQB_OK; code >= PQB_E_AMBIGUOUS; code--)
        for (int other = code - 1; other >= PQB_E_AMBIGUOUS - 1; other--)
            CHECK(strcmp(pqb_strerror(code), pqb_strerror(other)) != 0);
    for (int outcome = PQB_PENDING; outcome <= PQB_UNKNOWN; outcome++)
        for (int other = outcome + 1; other <= PQB_UNKNOWN; other++)
            CHECK(strcmp(pqb_outcome_name(outcome), pqb_outcome_name(other)) != 0);
    CHECK(pqb_strerror(1) != NULL && pqb_strerror(INT32_MIN) != NULL);
    CHECK(pqb_outcome_name((pqb_outcome)99) != NULL);
    CHECK_INT(pqb_version(), PQB_VERSION);
}
