/* rewrite/writer.h says why all is qualified, and why there are no casts from or to text. */
#include "speed/merge/limits.h"

#include "base/codec/binary.h"
#include "base/codec/digits.h"

#include <string.h>

/* clang-format off */
#define GET(name) "pg_catalog.current_setting('" name "')"
#define SET(name, value) "pg_catalog.set_config('" name "', " value ", true)"
#define KEEP(name, own) SET("pqbatch." own, GET(name))
#define PUT_BACK(name, own) SET(name, GET("pqbatch." own))

#define PLUS " OPERATOR(pg_catalog.+) "
#define MINUS " OPERATOR(pg_catalog.-) "
#define DIFFERS " OPERATOR(pg_catalog.<>) "
#define NUMBER(name) "pg_catalog.int8in(pg_catalog.textout(" GET(name) "))"
#define MICROSECONDS(time)                                                                         \
    "pg_catalog.int8(pg_catalog.float8mul(pg_catalog.date_part('epoch', " time "), '1e6'))"
#define DURATION(name)                                                                             \
    MICROSECONDS("pg_catalog.interval_in(pg_catalog.textout(" GET(name) "), '0', -1)")
#define NOW "pg_catalog.clock_timestamp()"

/* The functions in a select list are called in order, so the changes come first. */
#define CHANGES "SELECT pg_catalog.concat("
#define CLOCK GET("statement_timeout") ", " NOW " AS \"pqb:clock\""
#define THEN_CLOCK "), " CLOCK

#define NO_SCANS SET("enable_seqscan", "'off'")
#define NO_JIT SET("jit", "'off'")
#define PUT_BACK_SCANS PUT_BACK("enable_seqscan", "seqscan")
#define PUT_BACK_JIT PUT_BACK("jit", "jit")

#define LIMIT_WAITS(own) KEEP("lock_timeout", own) ", " SET("lock_timeout", "'1ms'")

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
};

const char pqbi_end_plan_limits[] = "pg_catalog.concat(" PUT_BACK_SCANS ", " PUT_BACK_JIT ")";
const char pqbi_limit_plans_again_sql[] = CHANGES NO_SCANS ", " NO_JIT THEN_CLOCK;
const char pqbi_give_way_sql[] = CHANGES LIMIT_WAITS("own_lock_timeout") THEN_CLOCK;
const char pqbi_wait_again_sql[] = CHANGES PUT_BACK("lock_timeout", "own_lock_timeout") THEN_CLOCK;
const char pqbi_clock_sql[] = "SELECT " CLOCK;
const char pqbi_bare_clock_sql[] = "SELECT " NOW;
/* clang-format on */

void pqbi_write_limits(pqbi_buffer *sql, unsigned limits, bool opens)
{
    const char *separator = CHANGES;

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!(parts[i].limits & limits))
            continue;
        pqbi_buffer_text(sql, separator);
        pqbi_buffer_text(sql, opens ? parts[i].opening : parts[i].closing);
        separator = ", ";
    }
    pqbi_buffer_text(sql, limits != 0 ? THEN_CLOCK : pqbi_clock_sql);
}

/* The server shows a timeout as a whole number of the largest unit that allows it. */
static int64_t read_timeout(const char *text)
{
    static const struct {
        char name[4];
        int64_t ms;
    } units[] = {{"", 1}, {"ms", 1}, {"s", 1000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    uint64_t number = 0;
    const size_t digits = pqbi_scan_unsigned(text, PQBI_TERMINATED, &number);

    for (size_t i = 0; digits > 0 && number <= INT32_MAX && i < sizeof units / sizeof *units; i++)
        if (strcmp(text + digits, units[i].name) == 0 && (int64_t)number * units[i].ms <= INT32_MAX)
            return (int64_t)number * units[i].ms * 1000;
    return -1;
}

pqbi_clock pqbi_read_clock(const PGresult *result)
{
    const int last = PQnfields(result) - 1;
    pqbi_clock clock = {.timeout = -1};

    if (PQntuples(result) != 1 || last < 0 || PQgetlength(result, 0, last) != sizeof clock.now)
        return clock;
    /* Only differences matter, and these few bits leave room to add and subtract. */
    clock.now = pqbi_binary_signed(PQgetvalue(result, 0, last) + 1, sizeof clock.now - 1);
    if (last > 0)
        clock.timeout = read_timeout(PQgetvalue(result, 0, last - 1));
    return clock;
}
