/* Scenarios for t/harness.t. Those that start with "bad_" must fail. */
#include "harness.h"

#include <string.h>

SCENARIO(good_transport)
{
    PGconn *pg = test_connect();
    CHECK_INT(PQsslInUse(pg), strcmp(test_dsn(NULL), test_dsn("tls")) == 0);
    CHECK_INT(PQhost(pg)[0] == '/', strcmp(test_dsn(NULL), test_dsn("unix")) == 0);
    test_query(pg, "CREATE TABLE t AS VALUES (1, 'a'), (2, NULL)");
    CHECK_SEEN("TABLE t", "1|a,2|NULL");
    PQfinish(pg);
}

SCENARIO(bad_int)
{
    test_context("row %d", 3);
    CHECK_INT(1 + 1, 3);
}

SCENARIO(bad_seen)
{
    CHECK_SEEN("SELECT 'this'", "that");
}

SCENARIO(bad_hang)
{
    test_watchdog(1);
    test_sleep_ms(30000);
}
