#include "chain.h"

#include <stdlib.h>
#include <string.h>

const char chain_tables_sql[] = "CREATE TABLE a (k int PRIMARY KEY, v varchar(8));"
                                "CREATE TABLE b (k bigint NOT NULL, v text); CREATE INDEX ON b (k)";
const char chain_dump_sql[] = "SELECT * FROM a UNION ALL SELECT -k, v FROM b ORDER BY 1, 2";

/* Each letter of takes is a value, and each of gives a column: a new key, an old key, or text. */
static const struct kind {
    const char *sql;
    const char *takes;
    const char *gives;
} kinds[] = {
    {"INSERT INTO a VALUES ($1, $2) RETURNING k, v", "nt", "kt"},
    {"INSERT INTO a VALUES ($1, $2) RETURNING *", "nt", "kt"},
    {"INSERT INTO b VALUES ($1, $2)", "kt", ""},
    {"INSERT INTO b (v, k) VALUES ($1, $2) RETURNING v, k + 0", "tk", "tk"},
    {"INSERT INTO a VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = excluded.v RETURNING k", "kt",
     "k"},
    {"SELECT v, k FROM a WHERE k = $1", "k", "tk"},
    {"SELECT k FROM b WHERE k = $1", "k", "k"},
    {"SELECT coalesce(max(k), 1), min(v) FROM a WHERE k <= $1", "k", "kt"},
    {"SELECT $1::int, nullif($2, 'x')", "kt", "kt"},
    {"UPDATE a SET v = $2 WHERE k = $1", "kt", ""},
    {"UPDATE a SET v = $2 WHERE k = $1 RETURNING k, reverse(v)", "kt", "kt"},
    {"WITH gone AS (DELETE FROM b WHERE k = $1 RETURNING k) SELECT count(*) FROM gone", "k", "k"},
    {"SHOW lock_timeout", "", ""},
};

static const char *any_text(dice *d, bool faulty)
{
    static const char *const texts[] = {"", "x", "NULL", "0", "a\"b\\", " {1} ", NULL};
    return faulty && chance(d, 3) ? "far too long" : PICK(d, texts);
}

/* Mostly one that gives the right kind of value, and not long ago. */
static bool find_source(dice *d, const struct kind *const *used, size_t before, char wanted,
                        bool faulty, operand *out)
{
    for (size_t i = before; i-- > 0;) {
        const char *const column = strchr(used[i]->gives, wanted);
        const bool wrong = faulty && chance(d, 1);
        if ((column == NULL && !wrong) || chance(d, 20))
            continue;
        *out = (operand){true, NULL, i,
                         wrong ? (size_t)roll(d, 3) : (size_t)(column - used[i]->gives)};
        return true;
    }
    return false;
}

/* A few kinds take turns, so that there is something to merge and to regroup. */
void make_chain(dice *d, int *next_key, chain *out)
{
    const struct kind *used[MOST_LINKS];
    const struct kind *turns[4];
    const size_t turn_count = 1 + (size_t)roll(d, COUNT_OF(turns));
    const size_t run = chance(d, 60) ? 1 : 2 + (size_t)roll(d, 8);
    const int joining = chance(d, 30) ? 0 : 40 + roll(d, 60);
    const int expecting = chance(d, 50) ? 0 : 50;
    const bool faulty = chance(d, 40);

    for (size_t n = 0; n < turn_count; n++)
        turns[n] = &kinds[roll(d, n == 0 ? 2 : COUNT_OF(kinds))];
    out->count = 2 + (size_t)roll(d, chance(d, 50) ? 8 : MOST_LINKS - 2);
    for (size_t i = 0; i < out->count; i++) {
        const struct kind *const kind = used[i] = turns[i / run % turn_count];
        link_of_chain *const link = &out->links[i];

        *link = (link_of_chain){kind->sql, strlen(kind->takes), .least = -1};
        link->joins = i > 0 && chance(d, joining);
        for (size_t n = 0; n < link->value_count; n++) {
            const char wanted = kind->takes[n];
            if (wanted == 'n' && !(faulty && chance(d, 2)))
                link->values[n].text = test_format("%d", ++*next_key);
            else if (chance(d, 30) || !find_source(d, used, i, wanted, faulty, &link->values[n]))
                link->values[n].text =
                    wanted == 't' ? any_text(d, faulty) : test_format("%d", *next_key - roll(d, 2));
        }
        if (chance(d, expecting)) {
            link->least = faulty && chance(d, 10) ? roll(d, 3) : kind->takes[0] == 'n';
            link->most = faulty && chance(d, 20) ? link->least : INT64_MAX;
        }
    }
}

void add_chain(pqb_batch *batch, const chain *c)
{
    for (size_t i = 0; i < c->count; i++) {
        const link_of_chain *const link = &c->links[i];
        const bool is_joined = i + 1 < c->count && link[1].joins;
        pqb_value values[LINK_VALUES];

        for (size_t n = 0; n < link->value_count; n++)
            values[n] = link->values[n].refers
                            ? pqb_ref(link->values[n].statement, link->values[n].column)
                            : pqb_text_or_null(link->values[n].text);
        if (is_joined && !link->joins)
            CHECK_OK(pqb_group_begin(batch, i));
        CHECK_OK(pqb_add_values(batch, link->sql, link->value_count, values));
        if (link->least >= 0)
            CHECK_OK(pqb_expect(batch, link->least, link->most));
        if (link->joins && !is_joined)
            CHECK_OK(pqb_group_end(batch));
    }
}

/* ---- One at a time ---- */

static bool read_operand(const operand *value, const verdict *verdicts, const char **text)
{
    const verdict *const source = &verdicts[value->statement];
    const int column = (int)value->column;

    *text = value->text;
    if (!value->refers)
        return true;
    if (source->outcome != PQB_UNCOMMITTED || PQntuples(source->result) != 1 ||
        column >= PQnfields(source->result))
        return false;
    *text = PQgetisnull(source->result, 0, column) ? NULL : PQgetvalue(source->result, 0, column);
    return true;
}

static bool run_link(PGconn *pg, const link_of_chain *link, verdict *verdicts, size_t i)
{
    const char *values[LINK_VALUES];

    for (size_t n = 0; n < link->value_count; n++)
        if (!read_operand(&link->values[n], verdicts, &values[n]))
            return false;

    PGresult *const result = verdicts[i].result =
        PQexecParams(pg, link->sql, (int)link->value_count, NULL, values, NULL, NULL, 0);
    const int64_t rows = strtol(PQcmdTuples(result), NULL, 10);
    return PQresultStatus(result) != PGRES_FATAL_ERROR &&
           (link->least < 0 || (rows >= link->least && rows <= link->most));
}

void run_chain_plainly(PGconn *pg, const chain *c, bool independent, verdict *verdicts)
{
    for (size_t first = 0, end = 0; first < c->count; first = end) {
        bool failed = false;

        test_query(pg, "SAVEPOINT fate");
        do {
            verdicts[end] = (verdict){PQB_SKIPPED, NULL};
            if (!failed) {
                failed = !run_link(pg, &c->links[end], verdicts, end);
                verdicts[end].outcome = failed ? PQB_FAILED : PQB_UNCOMMITTED;
            }
        } while (++end < c->count && (!independent || c->links[end].joins));

        test_query(pg, failed ? "ROLLBACK TO fate" : "RELEASE fate");
        for (size_t i = first; failed && verdicts[i].outcome == PQB_UNCOMMITTED; i++)
            verdicts[i].outcome = PQB_ROLLED_BACK;
    }
}
