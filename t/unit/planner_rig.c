#include "planner_rig.h"

#include <string.h>

struct rig {
    pqbi_session session;
    int64_t option[PQB_OPT_MERGE_SEQUENCES + 1];
    int64_t counter[PQB_COUNT_SEND_BUFFER_SET + 1];
    pqbi_planner planner;
    pqbi_plan plan;
    pqbi_order order;
    pqb_batch *batch;
    uint64_t sequence;
    const char *steps;
    bool replies_due;
    bool done;
};

static const char *own_command(const pqbi_step *step)
{
    static const char *const abbreviated[][2] = {{"SAVEPOINT libpqbatch_unit", "SAVEPOINT'"},
                                                 {"ROLLBACK TO libpqbatch_unit", "ROLLBACK-TO'"},
                                                 {"SAVEPOINT", "SAVEPOINT"},
                                                 {"ROLLBACK TO", "ROLLBACK-TO"},
                                                 {"RELEASE", "RELEASE"},
                                                 {"DEALLOCATE", "DEALLOCATE"},
                                                 {"SELECT FOR UPDATE", "primary"},
                                                 {"'1ms'", "give-way"},
                                                 {"read_only", "carry"},
                                                 {"lock_timeout", "wait-again"},
                                                 {"pg_backend_pid", "probe"},
                                                 {"pg_current_xact_id", "xact-id"},
                                                 {"gives this transaction up", "abort"}};

    for (size_t n = 0; n < COUNT_OF(abbreviated); n++)
        if (strstr(step->request.sql, abbreviated[n][0]) != NULL)
            return abbreviated[n][1];
    return step->request.sql;
}

/* A statement shows as its index: after q if it is parsed, u if it is unnamed, and n if named. */
static const char *describe(const rig *r, const pqbi_step *step)
{
    const size_t i = step->purpose.role == PQBI_FOR_STATEMENT
                         ? pqbi_index_at(&r->order, step->purpose.position)
                         : step->purpose.position;

    if (step->purpose.role == PQBI_FOR_COUNT_CHECK)
        return "counts";
    if (step->purpose.role == PQBI_FOR_VALUE_CHECK)
        return "vet";
    switch (step->action) {
    case PQBI_DO_SYNC:
        return "Sync";
    case PQBI_DO_FLUSH:
        return "Flush";
    case PQBI_DO_CLOSE:
        return "Close";
    case PQBI_DO_PREPARE:
        return *step->name ? "Parse" : "Parse-unnamed";
    case PQBI_DO_COPY:
        return test_format("copy%zu", i);
    case PQBI_DO_EXECUTE:
        return test_format("%c%zu", *step->name ? 'n' : 'u', i);
    default:
        return step->purpose.role == PQBI_FOR_STATEMENT ? test_format("q%zu", i)
                                                        : own_command(step);
    }
}

static void note(rig *r, const char *word, bool commits)
{
    r->steps = test_format("%s%s%s%s", r->steps, *r->steps ? " " : "", word, commits ? "!" : "");
}

/* All the questions about a statement show as one "ask". Steps that may commit end in "!". */
static void take_step(pqbi_plan *plan, const pqbi_step *step)
{
    rig *r = PQBI_CONTAINER(plan, rig, plan);
    const pqbi_purpose *purpose = &step->purpose;

    if (purpose->role == PQBI_FOR_TYPES)
        return;
    if (purpose->candidate == NULL)
        note(r, describe(r, step), purpose->commits);
    else if (step->action == PQBI_DO_DESCRIBE)
        note(r, "ask", false);
    if (purpose->role == PQBI_FOR_PREPARE && purpose->entry != NULL)
        purpose->entry->confirmed = true;
    if (purpose->role == PQBI_FOR_CLOSE)
        pqbi_cache_drop(&r->session.cache, purpose->entry);
    r->replies_due |= step->action != PQBI_DO_FLUSH;
}

rig *rig_new(pqbi_route_kind route)
{
    rig *r = test_alloc(sizeof *r);

    pqbi_session_init(&r->session, 1);
    r->session.cache.path = PQBI_PATH_ONE_SCHEMA;
    r->session.route = (pqbi_route){.has_cache = true, .primary_pid = 1, .lacks_standby = true};
    pqbi_route_set(&r->session.route, route);
    r->option[PQB_OPT_CACHE_SIZE] = 256;
    r->option[PQB_OPT_MERGE_CHUNK] = 1000;
    r->option[PQB_OPT_MERGE_LEAST] = 16;
    r->option[PQB_OPT_SAVEPOINT_LIMIT] = 32;
    r->planner = (pqbi_planner){.session = &r->session,
                                .option = r->option,
                                .counter = r->counter,
                                .send = take_step,

                                .dialect = {0, true},
                                .closes_quietly = true};
    return r;
}

void rig_free(rig *r)
{
    pqb_batch_free(r->batch);
    pqbi_planner_free(&r->planner);
    pqbi_session_free(&r->session);
}

void rig_set_option(rig *r, pqb_option option, int64_t value)
{
    r->option[option] = value;
}

void rig_set_order(rig *r, pqbi_order order)
{
    r->order = order;
}

void rig_use_old_libpq(rig *r)
{
    r->planner.closes_quietly = false;
    r->planner.sync_flushes = true;
}

static void add(pqb_batch *batch, char letter)
{
    static const char *const statements[] = {['i'] = "INSERT INTO t VALUES (1)",
                                             ['e'] = "INSERT INTO t VALUES (1)",
                                             ['d'] = "DELETE FROM t",
                                             ['s'] = "SELECT 1",
                                             ['w'] = "SHOW work_mem",
                                             ['l'] = "LOCK t",
                                             ['v'] = "VACUUM",
                                             ['t'] = "SET TRANSACTION READ ONLY",
                                             ['o'] = "DO 'BEGIN END'",
                                             ['B'] = "BEGIN",
                                             ['C'] = "COMMIT",
                                             ['A'] = "COMMIT AND CHAIN",
                                             ['P'] = "SAVEPOINT p"};

    if (letter == 'y')
        CHECK_OK(pqb_add_copy_in(batch, "COPY t FROM STDIN", "", 0));
    else
        CHECK_OK(pqb_add(batch, statements[(size_t)letter]));
    if (letter == 'e')
        CHECK_OK(pqb_expect(batch, 1, 1));
}

static void fill(rig *r, unsigned flags, const char *script)
{
    pqb_batch_free(r->batch);
    r->batch = pqb_batch_new(flags);
    r->steps = "";
    r->replies_due = r->done = false;
    for (; *script; script++)
        add(r->batch, *script);
    r->batch->order = r->order;
}

void rig_start(rig *r, unsigned flags, const char *script, pqbi_tx tx, bool followed)
{
    fill(r, flags, script);
    pqbi_plan_init(&r->plan, &r->planner, r->batch, ++r->sequence,
                   &(pqbi_terms){.sequel = followed ? PQBI_SEQUEL_ANY : PQBI_SEQUEL_NONE});
    pqbi_plan_start(&r->plan, tx);
    pqbi_plan_probe_route(&r->plan);
}

void rig_start_open_ended(rig *r, const char *script)
{
    fill(r, 0, script);
    pqbi_plan_init(&r->plan, &r->planner, r->batch, ++r->sequence,
                   &(pqbi_terms){.sequel = PQBI_SEQUEL_DEPENDENT});
    pqbi_plan_start(&r->plan, PQBI_TX_IDLE);
}

/* False at a wait or at the end. A probe finds the way direct. */
static bool advance(rig *r)
{
    const pqbi_plan_state state = pqbi_plan_advance(&r->plan, r->replies_due);

    r->done = state == PQBI_PLAN_DONE;
    if (state != PQBI_PLAN_WAIT)
        return !r->done;
    r->replies_due = false;
    if (r->session.route.kind == PQBI_ROUTE_PROBING)
        pqbi_route_set(&r->session.route, PQBI_ROUTE_DIRECT);
    return false;
}

static const char *take_steps(rig *r)
{
    const char *steps = r->steps;
    r->steps = "";
    return steps;
}

const char *rig_once(rig *r)
{
    advance(r);
    return take_steps(r);
}

const char *rig_until_wait(rig *r)
{
    while (advance(r))
        continue;
    return take_steps(r);
}

const char *rig_rest(rig *r)
{
    while (!r->done)
        if (!advance(r) && !r->done)
            note(r, "|", false);
    return take_steps(r);
}

void rig_stop(rig *r)
{
    pqbi_plan_halt(&r->plan, PQBI_HALT_STOPPED);
}

void rig_fail(rig *r)
{
    pqbi_plan_halt(&r->plan, PQBI_HALT_FAILED);
}

void rig_miss(rig *r)
{
    pqbi_plan_veto(&r->plan, r->plan.next - 1);
}

void rig_again(rig *r, pqbi_position first, pqbi_undo undo)
{
    r->done = false;
    pqbi_plan_again(&r->plan, first, undo, PQBI_SUSPECT_MERGING);
}

bool rig_holds_back(const rig *r)
{
    return pqbi_plan_holds_back(&r->plan);
}
