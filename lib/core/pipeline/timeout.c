/*
 * Tells a statement timeout from a cancel. They share their SQLSTATE, and differ only in words that
 * the server translates. But a timeout cannot come before its time.
 */
#include "base/os/clock.h"
#include "core/pipeline/internal.h"

void pqbi_note_clock(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result)
{
    const pqbi_clock clock = pqbi_read_clock(result);

    if (flight->clock.first == 0)
        flight->clock.first = clock.now;
    flight->clock.last = clock.now;
    if (clock.timeout >= 0)
        flight->conn->session->merger.timeout = clock.timeout;
    if (purpose->role == PQBI_FOR_CLOCK && purpose->candidate != NULL)
        pqbi_candidate_timed(purpose->candidate, purpose->number, clock.now);
}

/*
 * The server first read its clock after the flight started, and last before the step that failed.
 * So that step has had at most the flight's time, less what lay between those readings.
 */
bool pqbi_may_have_timed_out(const pqbi_flight *flight, const PGresult *error)
{
    /* The server's timer, and its clock, may run a little fast. */
    enum { TOLERANCE_US = 1000 };
    const int64_t timeout = flight->conn->session->merger.timeout;
    const int64_t flown = (pqbi_now_ns() - flight->clock.started_ns) / 1000;

    return pqbi_error_is(error, PQBI_QUERY_CANCELED) && timeout > 0 &&
           flown + flown / 1000 + TOLERANCE_US - (flight->clock.last - flight->clock.first) >=
               timeout;
}
