#include "ways.h"

test_session open_shop(unsigned flags)
{
    observe("CREATE TABLE orders (id bigserial PRIMARY KEY, customer int CHECK (customer >= 0));"
            "CREATE TABLE line (of bigint NOT NULL REFERENCES orders, n int, PRIMARY KEY (of, n))");
    test_session s = test_open(flags);
    test_learn_route(&s);
    return s;
}

void add_order(pqb_batch *batch, int customer, int lines)
{
    CHECK_OK(pqb_add(batch, ADD_ORDER, pqb_int(customer)));
    const size_t order = pqb_last_index(batch);
    for (int n = 1; n <= lines; n++)
        CHECK_OK(pqb_add(batch, ADD_LINE, pqb_ref(order, 0), pqb_int(n)));
}

int64_t trips_of(const test_session *s, int status)
{
    const int64_t trips = round_trips(s->conn);
    const int64_t resends = pqb_counter(s->conn, PQB_COUNT_RESENDS);

    CHECK_RUN(s->conn, s->batch, status);
    return pqb_counter(s->conn, PQB_COUNT_RESENDS) > resends ? -1 : round_trips(s->conn) - trips;
}

const char *picture_of(const PGresult *result)
{
    if (result == NULL)
        return "no result";

    PGresult *const copy = PQcopyResult(result, 0);
    const char *picture = test_format("%s, %d rows:", PQcmdStatus(copy), PQntuples(result));
    PQclear(copy);
    for (int column = 0; column < PQnfields(result); column++) {
        picture = test_format("%s %s %u(%d) %u.%d", picture, PQfname(result, column),
                              PQftype(result, column), PQfmod(result, column),
                              PQftable(result, column), PQftablecol(result, column));
        for (int row = 0; row < PQntuples(result); row++)
            picture = test_format(PQgetisnull(result, row, column) ? "%s NULL%s" : "%s [%s]",
                                  picture, PQgetvalue(result, row, column));
    }
    return picture;
}
