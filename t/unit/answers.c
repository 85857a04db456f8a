/* An answer from the catalog that has another shape is a reason not to merge. */
#include "harness.h"

#include "speed/merge/merge.h"

#include <string.h>

typedef enum { NOTHING, RENAMED, GARBLED, NULLED, MISSING, DAMAGE_COUNT } damage;

static PGresult *damaged(const PGresult *answer, int field, damage how)
{
    PGresult *const copy = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    PGresAttDesc *const columns = test_alloc((size_t)PQnfields(answer) * sizeof *columns);
    const int count = how == MISSING ? field : PQnfields(answer);

    for (int i = 0; i < count; i++)
        columns[i].name =
            test_format("%s%s", PQfname(answer, i), i == field && how == RENAMED ? "2" : "");
    CHECK(PQsetResultAttrs(copy, count, columns));
    for (int row = 0; row < PQntuples(answer); row++) {
        for (int i = 0; i < count; i++) {
            char *const value = test_format("%s%s", PQgetvalue(answer, row, i),
                                            i == field && how == GARBLED ? "?!" : "");
            CHECK(PQsetvalue(copy, row, i, value,
                             i == field && how == NULLED ? -1 : (int)strlen(value)));
        }
    }
    return copy;
}

enum { MOST_QUESTIONS = 12 };

static pqbi_candidate *new_candidate(void)
{
    static const char sql[] = "INSERT INTO t VALUES ((1 = 1)::int)";
    const pqbi_form form = {.sql = sql, .sql_length = sizeof sql - 1};

    return pqbi_candidate_new(&form, (pqbi_dialect){.standard_strings = true});
}

static unsigned fetch_answers(pqbi_candidate *candidate, PGresult **answers)
{
    PGconn *const pg = test_observer();
    pqbi_request request;
    bool describe = false;
    const unsigned first = pqbi_candidate_first_question(candidate);
    unsigned n = 0;

    for (; pqbi_candidate_question(candidate, first + n, &request, &describe); n++) {
        CHECK(n < MOST_QUESTIONS);
        if (describe)
            PQclear(PQprepare(pg, "", request.sql, request.count, request.types));
        answers[n] = describe ? PQdescribePrepared(pg, "")
                              : PQexecParams(pg, request.sql, request.count, request.types,
                                             request.values, request.lengths, request.formats, 0);
        CHECK_STR(PQresultErrorMessage(answers[n]), "");
    }
    return n;
}

SCENARIO(answers_of_another_shape)
{
    const pqbi_offer offer = {.length = 100, .least = 2, .chunk_limit = 100, .can_be_undone = true};
    pqbi_merger merger = {0};
    pqbi_candidate *const asker = new_candidate();
    PGresult *answers[MOST_QUESTIONS];

    observe("CREATE TABLE t (n int); CREATE OPERATOR = (FUNCTION = int4eq, LEFTARG = int, RIGHTARG "
            "= int)");
    const unsigned count = fetch_answers(asker, answers);
    for (unsigned hit = 1; hit < count; hit++) {
        for (int i = 0; i < PQnfields(answers[hit]) * DAMAGE_COUNT; i++) {
            const int field = i / DAMAGE_COUNT;
            const damage how = (damage)(i % DAMAGE_COUNT);
            const char *const name = PQfname(answers[hit], field);
            /* Any text could be a name. */
            if (how == GARBLED && (strstr(name, "name") || strstr(name, "literal")))
                continue;

            pqbi_candidate *const candidate = new_candidate();
            PGresult *const wrong = damaged(answers[hit], field, how);
            CHECK_INT(pqbi_merger_verdict(&merger, candidate, offer).choice, PQBI_MERGE_ASK);
            const unsigned first = pqbi_candidate_first_question(candidate);
            CHECK(pqbi_candidate_question(candidate, first, &(pqbi_request){0}, &(bool){false}));
            test_context("question %u, column %s, damage %d", hit, name, (int)how);
            for (unsigned n = 0; n < count; n++)
                pqbi_candidate_answer(candidate, first + n, n == hit ? wrong : answers[n]);
            CHECK_INT(pqbi_merger_verdict(&merger, candidate, offer).choice,
                      how == NOTHING ? PQBI_MERGE_CHUNK : PQBI_MERGE_NOT);
            PQclear(wrong);
            pqbi_candidate_release(candidate);
        }
    }
    for (unsigned n = 0; n < count; n++)
        PQclear(answers[n]);
    pqbi_candidate_release(asker);
}
