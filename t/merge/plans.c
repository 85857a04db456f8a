/* By default a statement merges only where a plan that cannot see its values is good enough. */
#include "thrift.h"

/* Unmerged, each lookup is planned afresh, and so turns to the index as its partition grows. */
SCENARIO(partitions_that_grow_are_not_scanned)
{
    static const char sql[] = "SELECT n FROM p WHERE id = $1";
    static const char rows_scanned[] = "SELECT pg_stat_get_xact_tuples_returned('part'::regclass)";

    observe("CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id);"
            "CREATE TABLE part PARTITION OF p DEFAULT WITH (autovacuum_enabled = off);"
            "INSERT INTO p VALUES (0); ANALYZE p");
    thrift t = thrift_open(0);
    for (int batch = 0; batch < 7; batch++)
        thrift_send(&t, sql, "g", 600);
    observe("INSERT INTO p SELECT generate_series(1, 5000)");

    test_query(t.session.pg, "BEGIN");
    const char *const before = test_query(t.session.pg, rows_scanned);
    thrift_send(&t, sql, "g", 50);
    CHECK_INT(t.merged, 50);
    CHECK_STR(test_query(t.session.pg, rows_scanned), before);
    thrift_close(&t);
}
