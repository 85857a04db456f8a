#include "fixture.h"

enum { MAX_REPORTS = 30000 };

static void record(void *data, uint64_t position, pqb_batch *batch, size_t i)
{
    fixture *f = data;

    CHECK_INT(position, f->reported);
    CHECK(position < MAX_REPORTS);
    f->outcomes[f->reported++] = "PCUFRS?"[pqb_outcome_of(batch, i)];
    CHECK_INT(*pqb_statement_error_message(batch, i) != '\0',
              pqb_outcome_of(batch, i) == PQB_FAILED);
    if (pqb_batch_size(batch) > f->largest_batch)
        f->largest_batch = pqb_batch_size(batch);
}

fixture *start_stream(test_session session, unsigned flags, int64_t batch_size)
{
    fixture *f = test_alloc(sizeof *f);

    f->s = session;
    f->outcomes = test_alloc(MAX_REPORTS + 1);
    f->stream = pqb_stream_new(session.conn, flags);
    CHECK_OK(pqb_stream_on_report(f->stream, record, f));
    CHECK_OK(pqb_stream_set_option(f->stream, PQB_STREAM_STATEMENTS, batch_size));
    return f;
}

int feed(const fixture *f, int count, int bad_at, int bad_id)
{
    int id = 0;

    while (id < count && pqb_add(pqb_stream_next(f->stream), INSERT_ID,
                                 pqb_int(id == bad_at ? bad_id : id)) == PQB_OK)
        id++;
    return id;
}

void check_resumes_at(const fixture *f, uint64_t position)
{
    uint64_t unknown = 99;

    CHECK_INT(pqb_stream_resume_at(f->stream, &unknown), position);
    CHECK_INT(unknown, 0);
}

void end_stream(fixture *f)
{
    pqb_stream_free(f->stream);
    CHECK_OK(pqb_drain(f->s.conn));
    check_reusable(&f->s);
    test_close(&f->s);
}

int fill_behind_the_gate(const fixture *f)
{
    int id = 0;

    close_gate();
    pqb_add(pqb_stream_next(f->stream), WAIT_AT_GATE);
    while (id < 1000 && pqb_stream_ready(f->stream))
        add_id(pqb_stream_next(f->stream), id++);
    run_until_blocked(&f->s);
    return id;
}
