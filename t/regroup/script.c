#include "script.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STATEMENTS = 64, MOST_VALUES = 8 };

typedef struct {
    const char *word;
    const char *sql;
    int count;
    const char *values[MOST_VALUES];
    bool expects_one;
} line;

typedef struct {
    line lines[MOST_STATEMENTS];
    size_t count;
    const char *answered;
} listing;

static line read_line(const script *test, const char *word)
{
    line read = {.word = word, .sql = test->forms[word[0] - 'A']};
    char *const values = test_format("%s", word + 1);
    char *rest = NULL;

    read.expects_one = strchr(values, '!') != NULL;
    for (char *space = strchr(values, '_'); space != NULL; space = strchr(space, '_'))
        *space = ' ';
    for (const char *value = strtok_r(values, ",!", &rest); value != NULL;
         value = strtok_r(NULL, ",!", &rest)) {
        CHECK(read.count < MOST_VALUES);
        read.values[read.count++] = strcmp(value, "~") == 0 ? NULL : value;
    }
    return read;
}

static listing *read_listing(const script *test)
{
    listing *const all = test_alloc(sizeof *all);
    char *rest = NULL;

    all->answered = "";
    for (const char *word = strtok_r(test_format("%s", test->added), " ", &rest); word != NULL;
         word = strtok_r(NULL, " ", &rest)) {
        CHECK(all->count < MOST_STATEMENTS);
        all->lines[all->count++] = read_line(test, word);
    }
    return all;
}

test_session script_open(unsigned flags)
{
    const test_session session = test_open(REGROUP | flags);

    CHECK_OK(pqb_set_option(session.conn, PQB_OPT_MERGE_LEAST, 2));
    return session;
}

void script_fill(pqb_batch *batch, const script *test)
{
    const listing *const all = read_listing(test);

    test_context("%s, with A as %s and B as %s", test->added, test->forms[0], test->forms[1]);
    pqb_batch_clear(batch);
    for (const line *at = all->lines; at != all->lines + all->count; at++) {
        CHECK_OK(pqb_add_params(batch, at->sql, at->count, NULL, at->values, NULL, NULL, 0));
        if (at->expects_one)
            CHECK_OK(pqb_expect(batch, 1, 1));
    }
}

static void note_answer(void *data, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time)
{
    listing *const all = data;

    (void)batch, (void)time;
    if (event == PQB_TRACE_RESULT)
        all->answered =
            test_format("%s%s%s", all->answered, *all->answered ? " " : "", all->lines[i].word);
}

const char *script_run(const test_session *session, const script *test)
{
    listing *const all = read_listing(test);

    pqb_on_trace(session->conn, note_answer, all);
    pqb_run(session->conn, session->batch);
    pqb_on_trace(session->conn, NULL, NULL);
    return all->answered;
}

static const char *describe(const char *before, long long affected, const PGresult *result)
{
    const char *text = test_format("%s\n%lld:", before, affected);

    for (int row = 0; row < PQntuples(result); row++)
        for (int column = 0; column < PQnfields(result); column++)
            text = test_format("%s %s", text, PQgetvalue(result, row, column));
    return text;
}

static const char *answers_in_turn(PGconn *pg, const script *test)
{
    const listing *const all = read_listing(test);
    const char *text = "";

    for (const line *at = all->lines; at != all->lines + all->count; at++) {
        PGresult *const result =
            PQexecParams(pg, at->sql, at->count, NULL, at->values, NULL, NULL, 0);
        const char *const count = PQcmdTuples(result);
        CHECK_STR(PQresultErrorMessage(result), "");
        text = describe(text, *count != '\0' ? strtoll(count, NULL, 10) : -1, result);
        PQclear(result);
    }
    return text;
}

static const char *answers_of(pqb_batch *batch)
{
    const char *text = "";

    for (size_t i = 0; i < pqb_batch_size(batch); i++)
        text = describe(text, pqb_affected(batch, i), pqb_result(batch, i));
    return text;
}

void script_compare(const char *schema, const script *tests, size_t count)
{
    observe(schema);
    const char *const dump =
        observe("SELECT string_agg(format(CASE relkind WHEN 'r' THEN 'SELECT %L || t::text FROM "
                "ONLY %s t' ELSE 'SELECT %L || last_value FROM %s' END, relname, oid::regclass),"
                " ' UNION ALL ') || ' ORDER BY 1' FROM pg_class"
                " WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'S')");
    const char *const begin =
        observe("SELECT concat('BEGIN; SELECT setseed(0)', string_agg(format(', setval(%s, 100)',"
                " oid), '')) FROM pg_class WHERE relkind = 'S'");
    test_session s = script_open(0);

    for (const script *test = tests; test != tests + count; test++) {
        script_fill(s.batch, test);
        test_query(s.pg, begin);
        const char *const answers = answers_in_turn(s.pg, test);
        const char *const data = test_query(s.pg, dump);
        test_query(s.pg, "ROLLBACK");

        test_query(s.pg, begin);
        const char *const sent = script_run(&s, test);
        CHECK_STR(pqb_error_message(s.batch), "");
        CHECK_STR(answers_of(s.batch), answers);
        CHECK_STR(test_query(s.pg, dump), data);
        CHECK_STR(sent, test->sent != NULL ? test->sent : test->added);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
        test_query(s.pg, "ROLLBACK");
    }
    test_close(&s);
}
