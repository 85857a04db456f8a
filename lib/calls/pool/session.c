/*
 * The server cannot list the custom settings that a session has, so nobody can tell what a batch
 * has changed. A reset therefore drops all state, and then runs the setup's statements again.
 */
#include "calls/pool/session.h"

#include "base/codec/number.h"

#include <limits.h>
#include <stdio.h>

/* ---- Limits ---- */

/* FOR UPDATE locks nothing here, but makes a load balancer choose the primary. */
#define LIMITS_SQL(is_local)                                                                       \
    "SELECT pg_catalog.set_config('lock_timeout', $1, " is_local "),"                              \
    " pg_catalog.set_config('statement_timeout', $2, " is_local ") FOR UPDATE"

const char pqbi_local_limits_sql[] = LIMITS_SQL("true");
const pqbi_prelude_step pqbi_forget_sequences = {.request.sql = "DISCARD SEQUENCES"};

static int shorter(int own_ms, int ms)
{
    return ms == 0 || (own_ms > 0 && own_ms < ms) ? own_ms : ms;
}

pqbi_limits pqbi_limits_in_force(const pqbi_pool_session *session, pqbi_limits limits)
{
    return (pqbi_limits){shorter(session->own_limits.lock_ms, limits.lock_ms),
                         shorter(session->own_limits.time_ms, limits.time_ms)};
}

pqbi_request pqbi_set_limits(pqbi_pool_session *session, pqbi_limits limits)
{
    static const Oid inferred[2] = {0};
    const pqbi_limits in_force = pqbi_limits_in_force(session, limits);

    session->limits = limits;
    for (size_t n = 0; n < 2; n++) {
        (void)snprintf(session->limit_texts[n], PQBI_LIMIT_TEXT_SIZE, "%d",
                       n == 0 ? in_force.lock_ms : in_force.time_ms);
        session->limit_values[n] = session->limit_texts[n];
    }
    return (pqbi_request){
        .sql = LIMITS_SQL("false"), .count = 2, .types = inferred, .values = session->limit_values};
}

pqbi_asides pqbi_clear_session(pqbi_pool_session *session, bool must_ask)
{
    size_t count = 0;

    if (pqbi_has_limits(session->limits))
        session->clearing[count++] =
            (pqbi_prelude_step){.request = pqbi_set_limits(session, (pqbi_limits){0})};
    if (session->has_drawn || must_ask)
        session->clearing[count++] = pqbi_forget_sequences;
    session->has_drawn = false;
    return (pqbi_asides){.reset = session->clearing, .reset_count = count};
}

/* ---- Writing the reset ---- */

/*
 * DISCARD ALL, less the prepared statements and the plans, and with a new seed for random(). Each
 * works on a standby.
 */
static const char unlock_and_seed_sql[] =
    "SELECT pg_catalog.pg_advisory_unlock_all(), pg_catalog.setseed(pg_catalog.float8div("
    "pg_catalog.float8(pg_catalog.uuid_hash_extended(pg_catalog.gen_random_uuid(), 0)), '1e19'))"
    " FOR UPDATE";
static const char *const discards[] = {"RESET ALL",    "SET SESSION AUTHORIZATION DEFAULT",
                                       "RESET ROLE",   "CLOSE ALL",
                                       "UNLISTEN *",   unlock_and_seed_sql,
                                       "DISCARD TEMP", "DISCARD SEQUENCES"};

/* It fails if a function has prepared a statement, and the thorough reset then takes over. */
#define COUNT_PREPARED_SQL                                                                         \
    "SELECT pg_catalog.int4div(1, pg_catalog.int4(pg_catalog.int8eq(pg_catalog.count(*), %d)))"    \
    " FROM pg_catalog.pg_prepared_statement() WHERE from_sql"

/* A pooler would take the session away after that error, and may keep its own statements there. */
static const char drop_prepared_sql[] =
    "DO $$ DECLARE n pg_catalog.text; BEGIN"
    " FOR n IN SELECT name FROM pg_catalog.pg_prepared_statement() WHERE from_sql"
    " LOOP EXECUTE pg_catalog.format('DEALLOCATE %I', n); END LOOP; END $$";

enum {
    DISCARDS = sizeof discards / sizeof *discards,
    MOST_ADDED = 5,
    COUNTING_SIZE = sizeof COUNT_PREPARED_SQL + PQBI_LIMIT_TEXT_SIZE
};

/* A query that calls a function, a DO or a CALL. */
static bool runs_code(const pqb_batch *batch, size_t i)
{
    const pqbi_sql_class what = pqbi_form_of(batch, i)->what;

    return what.reach == PQBI_REACH_NOTHING &&
           (what.access == (PQBI_SQL_QUERIES | PQBI_SQL_WRITES) ||
            (what.traits & PQBI_SQL_MAY_SET_READ_ONLY));
}

static bool sets_up_session(const pqb_batch *batch, size_t i)
{
    return pqbi_form_of(batch, i)->what.reach != PQBI_REACH_NOTHING || runs_code(batch, i);
}

/* False if memory ran out. */
static bool copy_request(pqbi_arena *memory, pqbi_request *copy, const pqb_batch *batch, size_t i)
{
    const pqbi_form *const form = pqbi_written_of(batch, i);
    const size_t count = form->value_count;
    const unsigned char *cursor = batch->statements[i].values;
    const char **const values = (const char **)pqbi_arena_allocate(memory, count * sizeof *values);
    int *const lengths = pqbi_arena_allocate(memory, 2 * count * sizeof *lengths);

    if (values == NULL || lengths == NULL)
        return false;
    for (size_t n = 0; n < count; n++) {
        const pqbi_param param = pqbi_param_next(&cursor);
        char *const value = pqbi_arena_zeroes(memory, param.length + 1);
        if (value == NULL)
            return false;
        values[n] = param.bytes != NULL ? memcpy(value, param.bytes, param.length) : NULL;
        lengths[n] = (int)param.length;
        lengths[count + n] = param.binary;
    }
    /* The batch keeps its SQL and types for as long as the connection lasts. */
    *copy = (pqbi_request){form->sql, (int)count, form->types, values, lengths, lengths + count, 0};
    return true;
}

/* Other statements, such as one that logs the connection, are run again only if they may fill a
 * temporary table. */
static bool is_run_again(const pqb_batch *setup, size_t i, bool may_have_temporary)
{
    return sets_up_session(setup, i) ||
           (may_have_temporary && !pqbi_sql_is_control(pqbi_form_of(setup, i)->what.kind));
}

/* Adds the setup's statements that prepare, or the others. False if memory ran out. */
static bool add_setup(pqbi_pool_session *session, pqbi_prelude_step *steps, size_t *count,
                      bool that_prepare)
{
    const pqb_batch *const setup = &session->setup;
    bool may_have_temporary = false;

    for (size_t i = 0; i < setup->count; i++) {
        const pqbi_reach reach = pqbi_form_of(setup, i)->what.reach;
        may_have_temporary |=
            reach == PQBI_REACH_TEMPORARY || (session->has_temporary && runs_code(setup, i));
        if ((reach == PQBI_REACH_STATEMENTS) != that_prepare ||
            !is_run_again(setup, i, may_have_temporary))
            continue;
        session->can_reset &= !pqbi_is_copy(pqbi_form_of(setup, i));
        if (!copy_request(&session->memory, &steps[(*count)++].request, setup, i))
            return false;
    }
    return true;
}

/* False if memory ran out. */
static bool write_reset(pqbi_pool_session *session, bool is_pooled)
{
    const size_t size = (DISCARDS + session->setup.count + MOST_ADDED) * sizeof(pqbi_prelude_step);
    pqbi_prelude_step *const steps = pqbi_arena_zeroes(&session->memory, size);
    char *const counting = pqbi_arena_allocate(&session->memory, COUNTING_SIZE);
    const size_t first = is_pooled ? 0 : 1;
    size_t count = first;

    if (steps == NULL || counting == NULL)
        return false;
    session->can_reset = !session->hook_ran_commands && session->setup.reference_count == 0;
    (void)snprintf(counting, COUNTING_SIZE, COUNT_PREPARED_SQL, session->prepared);
    steps[0] = (pqbi_prelude_step){{.sql = counting}, .kind = PQBI_STEP_PREPARED};
    for (size_t n = 0; n < DISCARDS; n++)
        steps[count++] = (pqbi_prelude_step){{.sql = discards[n]}, .kind = PQBI_STEP_PREPARED};
    if (is_pooled && session->may_run_code)
        steps[count++].request.sql = drop_prepared_sql;
    /* This transaction began under the former settings, so it may be unable to make a table. */
    if (session->has_temporary) {
        steps[count++].request.sql = "BEGIN";
        steps[count++].request.sql = "COMMIT";
    }
    if (!add_setup(session, steps, &count, false))
        return false;
    session->reset = (pqbi_asides){.reset = steps,
                                   .reset_count = count,
                                   .fallback = is_pooled ? NULL : &session->thorough_reset};

    steps[count++].request.sql = "DEALLOCATE ALL";
    const bool is_whole = add_setup(session, steps, &count, true);
    session->thorough_reset = (pqbi_asides){.reset = steps + first, .reset_count = count - first};
    /* A block would keep a read-only session from making its tables. */
    if (session->can_reset && !session->has_temporary)
        session->reset_as_prelude = (pqbi_asides){
            .prelude = steps, .prelude_count = session->reset.reset_count, .parses_afresh = true};
    return is_whole;
}

/* ---- The setup ---- */

#define MS_OF(name)                                                                                \
    "pg_catalog.int8(pg_catalog.float8mul(pg_catalog.date_part('epoch', pg_catalog.interval_in("   \
    "pg_catalog.textout(pg_catalog.current_setting('" name "', true)), '0', -1)), '1000'))"

/* clang-format off */
static const char question_sql[] =
    "SELECT " MS_OF("lock_timeout") ", " MS_OF("statement_timeout") ", "
    MS_OF("deadlock_timeout") ", " MS_OF("transaction_timeout") ", "
    "pg_catalog.has_function_privilege("
    "'pg_catalog.set_config(pg_catalog.text, pg_catalog.text, boolean)', 'EXECUTE'), "
    "pg_catalog.pg_my_temp_schema() OPERATOR(pg_catalog.<>) '0', "
    "pg_catalog.has_function_privilege('pg_catalog.pg_advisory_xact_lock(int, int)', 'EXECUTE'), "
    "EXISTS (SELECT FROM pg_catalog.pg_language WHERE lanname OPERATOR(pg_catalog.=) 'plpgsql'"
    " AND pg_catalog.has_language_privilege(oid, 'USAGE')), "
    "(SELECT pg_catalog.count(*) OPERATOR(pg_catalog.=) 1 FROM pg_catalog.pg_proc"
    " WHERE proname OPERATOR(pg_catalog.=) 'set_config'), "
    "(SELECT pg_catalog.count(*) FROM pg_catalog.pg_prepared_statement() WHERE from_sql)";
/* clang-format on */

/* A pooler sets the client's encoding and the like with SET, which a reset would take back. */
static const char poolers_settings_sql[] =
    "SELECT pg_catalog.text(name), pg_catalog.current_setting(name) FROM pg_catalog.pg_settings"
    " WHERE source OPERATOR(pg_catalog.=) 'session' AND name OPERATOR(pg_catalog.<>) ALL"
    " ('{transaction_isolation,transaction_read_only,transaction_deferrable}')"
    " UNION ALL SELECT 'role', pg_catalog.current_setting('role')";

void pqbi_pool_session_free(pqbi_pool_session *session)
{
    pqbi_batch_release(&session->setup);
    pqbi_batch_release(&session->question);
    for (size_t n = 0; n < session->reset_as_prelude.prelude_count; n++)
        PQclear(session->reset_as_prelude.prelude[n].answer);
    pqbi_arena_free(&session->memory);
}

static void ask(pqbi_pool_session *session, pqb_conn *conn, bool asks_pooler)
{
    pqb_batch_clear(&session->question);
    pqb_add_values(&session->question, question_sql, 0, NULL);
    if (asks_pooler)
        pqb_add_values(&session->question, poolers_settings_sql, 0, NULL);
    session->question.has_owner = true;
    (void)pqbi_seal(conn, &session->question, (pqbi_terms){.sequel = PQBI_SEQUEL_ANY});
}

bool pqbi_setup_start(pqbi_pool_session *session, PGconn *pg, pqb_conn *conn, pqb_setup_fn hook,
                      void *data)
{
    const int encoding = PQclientEncoding(pg);

    pqbi_pool_session_free(session);
    *session = (pqbi_pool_session){0};
    pqbi_batch_init(&session->setup, 0);
    pqbi_batch_init(&session->question, 0);
    if (hook != NULL && hook(data, pg, conn, &session->setup) != 0)
        return false;
    (void)pqb_on_notify(conn, NULL, NULL);

    /* PQsetClientEncoding runs a command, but one that is known. */
    const bool has_set_encoding = PQclientEncoding(pg) != encoding;
    session->hook_ran_commands = pqbi_state_of(conn).direct_results > (has_set_encoding ? 1 : 0) ||
                                 pqb_counter(conn, PQB_COUNT_BATCHES) > 0;
    session->encoding = has_set_encoding ? pg_encoding_to_char(PQclientEncoding(pg)) : NULL;
    /* The route is probed along with it, and must be known before the hook's statements run. */
    ask(session, conn, false);
    return true;
}

static int number_in(const pqb_batch *question, size_t column)
{
    int64_t number = 0;

    (void)pqb_get_int(question, 0, 0, column, &number);
    return number > 0 && number <= INT_MAX ? (int)number : 0;
}

static void read_answer(pqbi_pool_session *session)
{
    const pqb_batch *const question = &session->question;

    session->own_limits = (pqbi_limits){number_in(question, 0), number_in(question, 1)};
    session->deadlock_timeout_ms = number_in(question, 2);
    session->transaction_timeout_ms = number_in(question, 3);
    (void)pqb_get_bool(question, 0, 0, 4, &session->may_set_limits);
    (void)pqb_get_bool(question, 0, 0, 5, &session->has_temporary);
    (void)pqb_get_bool(question, 0, 0, 6, &session->may_take_turns);
    (void)pqb_get_bool(question, 0, 0, 7, &session->may_run_code);
    (void)pqb_get_bool(question, 0, 0, 8, &session->knows_set_config);
    session->prepared = number_in(question, 9);
}

static bool has_session_state(pqbi_pool_session *session, pqb_conn *conn)
{
    pqbi_forms_classify(&session->setup.forms, pqbi_dialect_of(conn));
    for (size_t i = 0; i < session->setup.count; i++)
        if (sets_up_session(&session->setup, i))
            return true;
    return session->hook_ran_commands;
}

static void add_setting(pqb_batch *setup, const char *name, const char *value)
{
    pqb_add(setup, "SELECT pg_catalog.set_config($1, $2, false) FOR UPDATE", pqb_text(name),
            pqb_text(value));
}

/* They hold already, so they are added only for the reset. */
static void add_known_settings(pqbi_pool_session *session, pqb_conn *conn)
{
    const PGresult *const rows = pqb_result(&session->question, 1);

    if (session->encoding != NULL)
        add_setting(&session->setup, "client_encoding", session->encoding);
    for (int row = 0; row < PQntuples(rows); row++)
        add_setting(&session->setup, PQgetvalue(rows, row, 0), PQgetvalue(rows, row, 1));
    pqbi_forms_classify(&session->setup.forms, pqbi_dialect_of(conn));
}

static pqbi_opening_state go_on(pqbi_pool_session *session, pqb_conn *conn, const char **why)
{
    const bool is_pooled = pqbi_state_of(conn).route.may_change_server;
    const bool has_hook_failed =
        session->setup.status != PQB_OK && session->setup.status != PQB_E_PENDING;
    const pqb_batch *const last = has_hook_failed ? &session->setup : &session->question;

    if (last->status != PQB_OK) {
        *why = pqb_error_message(last);
        return pqbi_is_lasting_error(last->sqlstate) ? PQBI_IS_REFUSED : PQBI_HAS_FAILED;
    }
    *why = pqb_is_clean(conn) ? NULL : "it left a transaction open";
    if (!session->has_route && is_pooled && has_session_state(session, conn))
        *why =
            "its hook sets up a session, but behind a pooler each transaction may get another. "
            "Use ALTER ROLE ... SET, or SET LOCAL in each batch; or connect to the server itself";
    if (*why != NULL)
        return PQBI_IS_REFUSED;

    if (!session->has_route && (session->setup.count > 0 || is_pooled)) {
        session->has_route = session->setup.has_owner = true;
        if (session->setup.count > 0)
            (void)pqbi_queue(conn, &session->setup, (pqbi_terms){.sequel = PQBI_SEQUEL_ANY});
        ask(session, conn, is_pooled);
        return PQBI_GOES_ON;
    }
    read_answer(session);
    add_known_settings(session, conn);
    return session->setup.add_status == PQB_OK && write_reset(session, is_pooled) ? PQBI_IS_OPEN
                                                                                  : PQBI_HAS_FAILED;
}

pqbi_opening_state pqbi_setup_advance(pqbi_pool_session *session, pqb_conn *conn, const char **why)
{
    pqbi_opening_state made = PQBI_GOES_ON;

    while (made == PQBI_GOES_ON && pqb_in_flight(conn) == 0)
        made = go_on(session, conn, why);
    return made;
}
