/* A standby, a failover, checked TLS with SCRAM, and client encodings other than UTF-8. */
#include "control.h"
#include "sweep.h"
#include "trial.h"

#include <string.h>

enum { RUN = 20 };

static void add_lookups(pqb_batch *batch)
{
    pqb_batch_clear(batch);
    for (int64_t id = 0; id < RUN; id++)
        pqb_add(batch, "SELECT id FROM ledger WHERE id = $1", pqb_int(id));
}

SCENARIO(standby_and_failover)
{
    workload_create_tables();
    observe("INSERT INTO ledger VALUES (3)");
    server_clone(true);

    PGconn *standby = without_notices(test_connect_to(test_dsn("other")));
    test_session reader = {standby, test_attach(standby), pqb_batch_new(PQB_MERGE | PQB_SETTLE)};
    add_lookups(reader.batch);
    CHECK_RUN(reader.conn, reader.batch, PQB_OK);
    CHECK(pqb_merged(reader.batch, 3, NULL));
    CHECK(pqb_row_count(reader.batch, 3) == 1 && pqb_row_count(reader.batch, 4) == 0);
    pqb_batch_clear(reader.batch);
    for (int64_t id = 0; id < RUN; id++)
        workload_add(reader.batch, 'i', id);
    CHECK_RUN(reader.conn, reader.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(reader.batch), "25006");
    CHECK(pqb_error_index(reader.batch) == 0 && pqb_nothing_kept(reader.batch));

    PGconn *pg = without_notices(test_connect_to(
        test_format("%s host=127.0.0.1,127.0.0.1 port=%s,%s target_session_attrs=read-write",
                    test_dsn("tcp"), observe("SHOW port"), PQport(standby))));
    test_session s = {pg, test_attach(pg), pqb_batch_new(PQB_MERGE)};
    add_lookups(s.batch);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    pqb_batch_clear(s.batch);
    workload_add(s.batch, 'i', 4);
    pqb_add(s.batch, "SELECT pg_sleep(3600)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    server_stop(MAIN_SERVER, "immediate");
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_CONNECTION);
    CHECK_INT(pqb_outcome_of(s.batch, 0), PQB_UNKNOWN);

    /* With no primary to go to, the reset fails, and batches are refused. */
    PQreset(pg);
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK_OUTCOMES(s.batch, "SS");

    test_query(standby, "SELECT pg_promote()");
    PQreset(pg);
    CHECK_STR(PQport(pg), PQport(standby));
    add_lookups(s.batch);
    workload_add(s.batch, 'i', 5);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    CHECK_STR(test_query(standby, "SELECT id FROM ledger ORDER BY id"), "3,5");
    check_deadline_cancels(s.conn);
    test_close(&s);
    test_close(&reader);
    server_start(MAIN_SERVER);
}

SCENARIO(checked_certificate_and_scram)
{
    const char *dsn = test_format("%s hostaddr=127.0.0.1 host=localhost sslmode=verify-full"
                                  " channel_binding=require user=careful password=horse",
                                  test_dsn("tls"));

    workload_create_tables();
    observe("CREATE USER careful PASSWORD 'horse'; GRANT ALL ON ledger, pair, purse TO careful");
    server_shell(MAIN_SERVER, "sed -i '1i hostssl all careful 127.0.0.1/32 scram-sha-256'"
                              " data/pg_hba.conf");
    server_stop(MAIN_SERVER, "fast");
    server_start(MAIN_SERVER);
    reconnect(without_notices(test_observer()));

    PGconn *pg = without_notices(test_connect_to(dsn));
    test_session s = {pg, test_attach(pg), pqb_batch_new(0)};
    CHECK(PQsslInUse(pg) && PQconnectionUsedPassword(pg));
    trial_every_workload(s.conn, 1, "verify-full");
    check_deadline_cancels(s.conn);
    PQreset(pg);
    trial_every_workload(s.conn, 1, "verify-full, after a reset");
    test_close(&s);

    /* The certificate is for another name. */
    s.pg = PQconnectdb(test_format("%s host=127.0.0.1", dsn));
    s.conn = test_attach(s.pg);
    s.batch = pqb_batch_new(0);
    workload_add(s.batch, 'i', 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK_OUTCOMES(s.batch, "S");
    test_close(&s);
}

/* Where an encoding has them, characters that end in the byte of a backslash or a brace. */
static const struct {
    const char *encoding, *text, *utf8;
} samples[] = {
    {"LATIN1", "caf\xe9", "caf\u00e9"},
    {"EUC_JP", "\xc9\xbd", "\u8868"},
    {"SJIS", "\x96\x7b\x95\x5c", "\u672c\u8868"},
    {"BIG5", "\xb3\x5c", "\u8a31"},
    {"GBK", "\x81\x5c", "\u4e57"},
    {"GB18030", "\x81\x30\x84\x36\x81\x5c", "\u00a5\u4e57"},
};

static void write_in_encoding(test_session *s, const char *text)
{
    const char *row = test_format("%s\n", text);
    const char *back = NULL;

    pqb_batch_clear(s->batch);
    for (int i = 0; i < RUN; i++)
        pqb_add(s->batch, "INSERT INTO word VALUES ($1) RETURNING w", pqb_text(text));
    pqb_add(s->batch, test_format("INSERT INTO word VALUES (E'%s') -- '; COMMIT", text));
    pqb_add_copy_in(s->batch, "COPY word FROM STDIN", row, strlen(row));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    CHECK_OK(pqb_get_text(s->batch, 1, 0, 0, &back, NULL));
    CHECK_STR(back, text);
}

/* An array is quoted before the encoding is known, so it may be refused, but never garbled. */
static void check_array(test_session *s, const char *text)
{
    const char *back = NULL;

    pqb_batch_clear(s->batch);
    pqb_add(s->batch, "SELECT unnest($1::text[])", pqb_text_array(&text, 1));
    if (pqb_run(s->conn, s->batch) == PQB_E_USAGE && strchr(text, '\\')) {
        CHECK_CONTAINS(pqb_error_message(s->batch), "encoding");
        return;
    }
    CHECK_OK(pqb_get_text(s->batch, 0, 0, 0, &back, NULL));
    CHECK_STR(back, text);
}

SCENARIO(client_encodings)
{
    test_session s = test_open(PQB_MERGE);

    observe("CREATE TABLE word (w text)");
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        test_context("%s", samples[i].encoding);
        CHECK_INT(PQsetClientEncoding(s.pg, samples[i].encoding), 0);
        write_in_encoding(&s, samples[i].text);
        CHECK_SEEN("SELECT w, count(*) FROM word GROUP BY w",
                   test_format("%s|%d", samples[i].utf8, RUN + 2));
        check_array(&s, samples[i].text);
        observe("TRUNCATE word");
    }
    test_close(&s);
}

/* The same bytes are another statement once the encoding has changed. */
SCENARIO(prepared_statement_after_a_change_of_encoding)
{
    static const char *const encodings[] = {"LATIN1", "WIN1251"};
    static const int64_t code_points[] = {0xe9, 0x439};
    test_session s = test_open(0);

    for (int i = 0; i < 3; i++)
        pqb_add(s.batch, "SELECT ascii('\xe9')");
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        int64_t code_point = 0;
        CHECK_INT(PQsetClientEncoding(s.pg, encodings[i]), 0);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_OK(pqb_get_int(s.batch, 2, 0, 0, &code_point));
        CHECK_INT(code_point, code_points[i]);
    }
    test_close(&s);
}
