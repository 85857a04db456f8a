/* The queries around a chunk's rounds. rewrite/writer.h says why all is qualified. */
#include "speed/merge/rewrite/writer.h"

/* clang-format off */
#define GET(name) "pg_catalog.current_setting('" name "')"
#define SET(name, value) "pg_catalog.set_config('" name "', " value ", true)"
#define KEEP(name, own) SET("pqbatch." own, GET(name))
#define PUT_BACK(name, own) SET(name, GET("pqbatch." own))
#define CHANGE(name, own, value) KEEP(name, own) ", " SET(name, value)

#define PLUS " OPERATOR(pg_catalog.+) "
#define MINUS " OPERATOR(pg_catalog.-) "
#define DIFFERS " OPERATOR(pg_catalog.<>) "
#define NUMBER(name) "pg_catalog.int8in(pg_catalog.textout(" GET(name) "))"
#define MICROSECONDS(time)                                                                         \
    "pg_catalog.int8(pg_catalog.float8mul(pg_catalog.date_part('epoch', " time "), '1e6'))"
#define INTERVAL(name) "pg_catalog.interval_in(pg_catalog.textout(" GET(name) "), '0', -1)"
#define DURATION(name) MICROSECONDS(INTERVAL(name))
#define NOW "pg_catalog.clock_timestamp()"

/* The functions in a select list are called in order, so the changes come first. */
#define CHANGES "SELECT pg_catalog.concat("
#define CLOCK INTERVAL("statement_timeout") ", " NOW " AS \"pqb:clock\""
#define THEN_CLOCK "), " CLOCK

#define NO_SCANS SET("enable_seqscan", "'off'")
#define NO_JIT SET("jit", "'off'")
#define PUT_BACK_SCANS PUT_BACK("enable_seqscan", "seqscan")
#define PUT_BACK_JIT PUT_BACK("jit", "jit")

#define LIMIT_WAITS(own) CHANGE("lock_timeout", own, "'1ms'")

/* A timeout of 0 is none, so it must not be rounded down to that. LEAST passes over a NULL. */
#define SHORTEN_TIMEOUT(microseconds)                                                              \
    SET("statement_timeout",                                                                       \
        "pg_catalog.concat(LEAST(GREATEST(" microseconds ", 1000), CASE WHEN "                     \
        GET("statement_timeout") DIFFERS "'0' THEN " DURATION("statement_timeout") " END), 'us')")

/*
 * pqbatch.spare has the time that the transaction's chunks may yet lose. What they gain is added,
 * so that a long load outlasts a hitch of the server's. During a chunk it has the clock added.
 */
#define SPARE                                                                                      \
    "CASE WHEN pg_catalog.current_setting('pqbatch.spare', true)" DIFFERS "'' THEN LEAST("         \
    NUMBER("pqbatch.spare") ", $2 OPERATOR(pg_catalog.*) 10) ELSE $2 END"
#define LIMIT_TIME                                                                                 \
    SHORTEN_TIMEOUT(SPARE PLUS "$1") ", "                                                          \
    SET("pqbatch.spare", "pg_catalog.concat(" SPARE PLUS "$1" PLUS MICROSECONDS(NOW) ")")
#define CHARGE_TIME                                                                                \
    SET("pqbatch.spare", "pg_catalog.concat(" NUMBER("pqbatch.spare") MINUS MICROSECONDS(NOW) ")")

/*
 * In this mode Citus uses one connection to each worker. And after parallel work it would refuse
 * some later statements of the transaction, such as a change to a table that this one refers to.
 */
#define MODE "citus.multi_shard_modify_mode"
/* With this on, a change of several shards locks them against its like. A chunk gives way. */
#define SHARD_LOCKS "citus.enable_deadlock_prevention"
#define PASS_ON "citus.propagate_set_commands"

/*
 * The workers' lock_timeout can be put back only to its default. So a caller who passes settings on
 * must have left it at that. A value of NULL sets the default, and returns it.
 */
#define HAS_DEFAULT_TIMEOUT                                                                        \
    "pg_catalog.texteq(" GET("pqbatch." PASS_ON) ", 'none') OR pg_catalog.texteq("                 \
    GET("pqbatch.lock_timeout") ", " GET("lock_timeout") ")"

/*
 * Citus writes the SQL anew, with the values in it and no schema before a built-in name, and has it
 * parsed again. The two functions that take any type would lose to a namesake in any schema.
 */
#define IS_READ_ALIKE                                                                              \
    "pg_catalog.texteq(" GET("standard_conforming_strings") ", 'on') AND pg_catalog.int4eq(1,"     \
    " COALESCE(pg_catalog.array_position(pg_catalog.current_schemas(false), 'pg_catalog'), 1))"    \
    " AND NOT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=)"         \
    " ANY ('{unnest,concat}') AND pg_catalog.oidne(pronamespace, '11'))"

static const struct {
    unsigned limits; /* any of which calls for this part */
    const char *opening;
    const char *closing;
} parts[] = {
    {PQBI_LIMIT_PLANS, KEEP("enable_seqscan", "seqscan") ", " NO_SCANS, PUT_BACK_SCANS},
    {PQBI_LIMIT_JIT, KEEP("jit", "jit") ", " NO_JIT, PUT_BACK_JIT},
    {PQBI_LIMIT_WAITS, LIMIT_WAITS("lock_timeout"), PUT_BACK("lock_timeout", "lock_timeout")},
    {PQBI_LIMIT_DEADLOCKS | PQBI_LIMIT_ANY_TIME,
     KEEP("statement_timeout", "timeout"), PUT_BACK("statement_timeout", "timeout")},
    {PQBI_LIMIT_DEADLOCKS,
     SHORTEN_TIMEOUT(DURATION("deadlock_timeout") " OPERATOR(pg_catalog./) 2"), "NULL"},
    {PQBI_LIMIT_TIME, SHORTEN_TIMEOUT("$1" PLUS "$2"), "NULL"},
    {PQBI_LIMIT_SHARED_TIME, LIMIT_TIME, CHARGE_TIME},
    {PQBI_LIMIT_SHARDS,
     PQBI_FAIL_UNLESS(IS_READ_ALIKE, PQBI_GAVE_UP "Citus could read the merged SQL otherwise") ", "
     CHANGE(MODE, MODE, "'sequential'"), PUT_BACK(MODE, MODE)},
    {PQBI_LIMIT_SHARD_WAITS,
     CHANGE(SHARD_LOCKS, SHARD_LOCKS, "'off'") ", " CHANGE(PASS_ON, PASS_ON, "'local'") ", "
     CHANGE("lock_timeout", "lock_timeout", "NULL") ", " PQBI_FAIL_UNLESS(HAS_DEFAULT_TIMEOUT,
         PQBI_GAVE_UP "the workers have a lock_timeout of the caller''s"),
     PUT_BACK(SHARD_LOCKS, SHARD_LOCKS) ", " PUT_BACK(PASS_ON, PASS_ON) ", "
     PUT_BACK("lock_timeout", "lock_timeout")},
};

const char pqbi_end_plan_limits[] = "pg_catalog.concat(" PUT_BACK_SCANS ", " PUT_BACK_JIT ")";
const char pqbi_limit_plans_again_sql[] = CHANGES NO_SCANS ", " NO_JIT THEN_CLOCK;
const char pqbi_give_way_sql[] = CHANGES LIMIT_WAITS("own_lock_timeout") THEN_CLOCK;
const char pqbi_wait_again_sql[] = CHANGES PUT_BACK("lock_timeout", "own_lock_timeout") THEN_CLOCK;
const char pqbi_clock_sql[] = "SELECT " CLOCK;
const char pqbi_bare_clock_sql[] = "SELECT " NOW;

/*
 * The server reports a new encoding or string syntax only with its next ReadyForQuery, and
 * backslash_quote never.
 */
#define HAS_DIALECT                                                                                \
    "pg_catalog.nameeq(pg_catalog.pg_client_encoding(), '%s') AND pg_catalog.texteq("              \
    GET("standard_conforming_strings") ", '%s') AND " GET("backslash_quote") DIFFERS "'off'"
/* clang-format on */

void pqbi_add_dialect_check(pqbi_workspace *work, pqbi_dialect dialect)
{
    pqbi_buffer_format(
        &work->text,
        "SELECT " PQBI_FAIL_UNLESS(HAS_DIALECT, PQBI_GAVE_UP "strings are read otherwise"),
        pg_encoding_to_char(dialect.encoding), dialect.standard_strings ? "on" : "off");
    pqbi_add_request(work, PQBI_CHUNK_CHECK, NULL, 0, 0);
}

void pqbi_add_limits(pqbi_workspace *work, pqbi_chunk_role role, unsigned limits, bool opens)
{
    const char *separator = CHANGES;

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!(parts[i].limits & limits))
            continue;
        pqbi_buffer_text(&work->text, separator);
        pqbi_buffer_text(&work->text, opens ? parts[i].opening : parts[i].closing);
        separator = ", ";
    }
    pqbi_buffer_text(&work->text, limits != 0 ? THEN_CLOCK : pqbi_clock_sql);
    pqbi_add_request(work, role, NULL, 2, 1);
}

enum { INTERVAL_SIZE = 16 };

/* An interval has microseconds in 8 bytes, then days in 4. A timeout needs the low ones. */
static int64_t read_timeout(const char *interval)
{
    const int64_t day = INT64_C(86400) * 1000 * 1000;

    return pqbi_binary_signed(interval + 1, 7) + pqbi_binary_signed(interval + 11, 1) * day;
}

pqbi_clock pqbi_read_clock(const PGresult *result)
{
    const int last = PQnfields(result) - 1;
    pqbi_clock clock = {.timeout = -1};

    if (PQntuples(result) != 1 || last < 0 || PQgetlength(result, 0, last) != sizeof clock.now)
        return clock;
    /* Only differences matter, and these few bits leave room to add and subtract. */
    clock.now = pqbi_binary_signed(PQgetvalue(result, 0, last) + 1, sizeof clock.now - 1);
    if (last > 0 && PQgetlength(result, 0, last - 1) == INTERVAL_SIZE)
        clock.timeout = read_timeout(PQgetvalue(result, 0, last - 1));
    return clock;
}
