/* Builds the requests for the leading statements of a run. */
#include "speed/merge/citus/citus.h"
#include "speed/merge/merge.h"

enum {
    MOST_CELLS = PQBI_MAX_CHUNK,
    MOST_CHUNK_BYTES = 1024 * 1024,
    /* Beyond this, copying a statement's values into arrays costs more than merging saves. */
    MOST_STATEMENT_BYTES = 16 * 1024,
    CALM_CHUNKS = 8,
    /* Beside so many statements, a query that reads the clock costs little. */
    LONG_CHUNK = 256,
    TIMING_PERIOD = 16
};

/* ---- Which statements ---- */

/*
 * Turns the cell's given value, of its own type, into one of the element's. False if it is not a
 * plain value of its type, which the server must then judge.
 */
static bool widen(const pqbi_element *element, Oid own_type, pqbi_operand *cell)
{
    const pqbi_element own = {.codec = pqbi_codec_of(own_type)};
    pqbi_param narrow;

    if (cell->given.bytes == NULL)
        return true;
    if (!pqbi_codec_is_integer(own.codec) || !pqbi_codec_is_integer(element->codec) ||
        !(pqbi_element_fit(&own, cell->given, cell->scratch, &narrow) & PQBI_FITS_BINARY) ||
        narrow.length != pqbi_integer_size(own.codec))
        return false;

    const size_t size = pqbi_integer_size(element->codec);
    pqbi_binary_put(cell->scratch, size, pqbi_binary_signed(narrow.bytes, narrow.length));
    cell->given = (pqbi_param){.bytes = cell->scratch, .length = size, .binary = true};
    return true;
}

/* Reads a row's values, of these types, and narrows fits if they can join the arrays. */
static pqbi_merge_reason read_row(const pqbi_recipe *recipe, const unsigned char **cursor,
                                  const Oid *types, pqbi_operand *cells, unsigned char *fits,
                                  size_t *bytes)
{
    unsigned char *const narrowed = fits + recipe->width;
    size_t size = 0;

    for (size_t i = 0; i < recipe->width; i++) {
        const pqbi_packing *const packing = &recipe->packings[i];
        pqbi_operand *const cell = &cells[i];
        cell->given = pqbi_param_next(cursor);
        size += cell->given.length;
        if (size > MOST_STATEMENT_BYTES)
            return PQBI_WHY_LARGE_VALUE;
        if (types[i] != packing->declared_type) {
            if (!packing->widens)
                return PQBI_WHY_ALONE;
            if (!widen(&packing->element, types[i], cell))
                return PQBI_WHY_VALUE_FORMAT;
        }

        unsigned fit =
            pqbi_element_fit(&packing->element, cell->given, cell->scratch, &cell->binary);
        if (packing->is_key && recipe->exact_keys)
            fit &= PQBI_FITS_BINARY;
        narrowed[i] = (unsigned char)(fits[i] & fit);
        if (narrowed[i] == 0)
            return PQBI_WHY_VALUE_FORMAT;
    }
    memcpy(fits, narrowed, recipe->width);
    *bytes += size;
    return PQBI_WHY_NONE;
}

/* Defaults that several rows spell out are drawn before their others, and lastval shows which. */
static bool may_draw_in_other_order(const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    size_t drawing = 0;

    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++)
        drawing +=
            (pqbi_target(facts)->columns[i].default_calls.effect & PQBI_EFFECT_SEQUENCE) != 0;
    return recipe->last_goes_alone ||
           (drawing > 1 && pqbi_span_has(facts->shape->values, "default"));
}

/* Only a statement of one row has literals outside VALUES. */
static bool literals_fit(const pqbi_candidate *candidate, const pqbi_statement *statement)
{
    const pqbi_shape *const shape = candidate->inquiry.facts.shape;
    const unsigned char *cursor = statement->values;

    for (size_t i = 0; !pqbi_span_is_empty(shape->assignments) && i < candidate->recipe.width; i++)
        if (!pqbi_literal_fits(candidate->recipe.packings[i].room, pqbi_param_next(&cursor),
                               shape->dialect.encoding))
            return false;
    return true;
}

static pqbi_merge_reason judge_statement(const pqbi_candidate *candidate,
                                         const pqbi_statement *statement)
{
    const pqbi_facts *const facts = &candidate->inquiry.facts;

    if (candidate->recipe.is_independent && pqbi_has_value_now(facts, statement))
        return PQBI_WHY_SEES_TRANSACTION;
    if (statement->row_count > 1 && may_draw_in_other_order(facts, &candidate->recipe))
        return PQBI_WHY_SEVERAL_ROWS;
    if (statement->has_literals && !literals_fit(candidate, statement))
        return PQBI_WHY_LITERAL_SIZE;
    return !statement->has_literals || pqbi_literals_keep_meaning(facts, statement)
               ? PQBI_WHY_NONE
               : PQBI_WHY_LITERAL;
}

/* Takes as many statements as can share arrays. Says why, if one of them could not. */
static pqbi_merge_reason read_statements(pqbi_workspace *work, const pqbi_candidate *candidate,
                                         const pqbi_run *run, bool has_several_rows)
{
    const size_t width = candidate->recipe.width;
    const size_t room = MOST_CELLS / (width > 0 ? width : 1);
    const size_t most = run->count < room && !has_several_rows ? run->count : room;
    size_t bytes = 0;

    if (!pqbi_workspace_start(work, &candidate->recipe, most))
        return PQBI_WHY_NO_MEMORY;
    memset(work->fits, PQBI_FITS_TEXT | PQBI_FITS_BINARY, width);
    for (uint32_t n = 0; n < run->count && bytes < MOST_CHUNK_BYTES; n++) {
        const pqbi_statement *const statement = pqbi_run_at(run, n);
        const size_t end = work->count + statement->row_count;
        if (end > most)
            break;

        const unsigned char *cursor = statement->values;
        const Oid *types = statement->has_literals ? run->forms[statement->form].types
                                                   : run->written[statement->written - 1].types;
        pqbi_merge_reason why = judge_statement(candidate, statement);
        for (size_t row = work->count; why == PQBI_WHY_NONE && row < end; row++) {
            work->rows[row] = (pqbi_row){.owner = n};
            why = read_row(work->recipe, &cursor, types, work->cells + row * width, work->fits,
                           &bytes);
            types += statement->has_literals ? 0 : width;
        }
        if (why != PQBI_WHY_NONE)
            return why;
        work->count = end;
        work->has_backslash |= statement->has_backslash;
    }
    return PQBI_WHY_NONE;
}

/* ---- Their requests ---- */

/* A stamp goes both ways in binary, which no setting changes. */
static void add_quick_guard(pqbi_workspace *work, pqbi_chunk_role role,
                            const pqbi_quick_guard *quick)
{
    pqbi_add_request(work, role, quick->sql.bytes, 1, 1);
    pqbi_add_value(
        work, PQBI_OID_TIMESTAMPTZ,
        (pqbi_param){quick->has_stamp ? quick->stamp : NULL, sizeof quick->stamp, .binary = true});
}

/* The quick guard must be prepared, which pays only for a statement that has settled down. */
static bool wants_stamp(const pqbi_candidate *candidate)
{
    const pqbi_quick_guard *const quick = &candidate->recipe.quick_guard;
    return !quick->has_stamp && quick->sql.length > 0 && quick->calm_chunks >= CALM_CHUNKS &&
           (candidate->is_forced || candidate->planning.statements == 0);
}

/*
 * A lookup locks no row. An INSERT that reads nothing has no use for its snapshot, and takes its
 * locks in turn, unless triggers or constraints take some at its end.
 */
static bool must_not_wait(const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    const pqbi_table *const table = pqbi_target(facts);

    if (pqbi_shape_does(facts->shape, PQBI_SEARCHES))
        return pqbi_shape_does(facts->shape, PQBI_MODIFIES);
    return pqbi_reads_more(facts) || recipe->runs_other_queries || table->parents.count > 0 ||
           table->defers_uniqueness;
}

/* A further query costs a short chunk much of its gain, so few have one, until one is slow. */
static bool times_all(pqbi_candidate *candidate, size_t count)
{
    return candidate->chunks++ % TIMING_PERIOD == TIMING_PERIOD - 1 || count >= LONG_CHUNK ||
           candidate->timing.losses > 0;
}

static unsigned choose_limits(const pqbi_candidate *candidate, bool is_all_timed, bool is_alone,
                              bool gives_way)
{
    const pqbi_facts *const facts = &candidate->inquiry.facts;
    const pqbi_recipe *const recipe = &candidate->recipe;
    const bool is_on_citus = recipe->citus.route != PQBI_NOT_ON_CITUS;
    unsigned limits = recipe->disables_seqscan ? PQBI_LIMIT_PLANS : 0;

    /* A change by a plain table's unique key scans nothing, unless a foreign key's check does. */
    if (limits != 0 && (!pqbi_has_one_plan(facts) || recipe->runs_other_queries ||
                        pqbi_target(facts)->is_complex || pqbi_target(facts)->may_have_triggers))
        limits |= PQBI_LIMIT_JIT;
    if (must_not_wait(facts, recipe) && !gives_way && !is_on_citus)
        limits |= recipe->is_vouched_for ? PQBI_LIMIT_DEADLOCKS : PQBI_LIMIT_WAITS;
    /* A lookup by a unique key has no other limits, and little room for a bad plan. */
    if (pqbi_is_timed(candidate) && (is_all_timed || limits != 0 || !pqbi_has_one_plan(facts)))
        limits |= is_alone ? PQBI_LIMIT_TIME : PQBI_LIMIT_SHARED_TIME;
    if (is_on_citus && pqbi_shape_does(facts->shape, PQBI_MODIFIES))
        limits |= PQBI_LIMIT_SHARD_WAITS;
    return is_on_citus ? limits | PQBI_LIMIT_SHARDS : limits;
}

static pqbi_chunk_role role_of_rounds(const pqbi_workspace *work, const pqbi_candidate *candidate,
                                      pqbi_chunk_terms terms)
{
    const bool has_positions = candidate->recipe.returns_positions;

    if (terms.discards_rows && candidate->inquiry.facts.result_width > 0)
        return has_positions ? PQBI_CHUNK_DISCARDED_ROWS : PQBI_CHUNK_DISCARDED_EACH;
    if (work->is_summed)
        return PQBI_CHUNK_SUMMED_ROWS;
    return has_positions ? PQBI_CHUNK_POSITIONED_ROWS : PQBI_CHUNK_ONE_ROW_EACH;
}

static void add_rounds(pqbi_workspace *work, const pqbi_candidate *candidate,
                       pqbi_chunk_terms terms)
{
    const pqbi_recipe *const recipe = &candidate->recipe;
    const pqbi_chunk_role role = role_of_rounds(work, candidate, terms);
    const char *const sql = work->is_summed ? recipe->summed_sql.bytes : recipe->sql.bytes;

    for (size_t r = 0; r < work->round_count; r++) {
        if (r > 0 && recipe->disables_seqscan && recipe->runs_other_queries)
            pqbi_add_request(work, PQBI_CHUNK_LIMITS, pqbi_limit_plans_again_sql, 0, 1);
        if (recipe->citus.rows_at > 0) {
            pqbi_citus_list_rows(work, &candidate->inquiry.facts, &work->rounds[r], role,
                                 terms.result_format);
            continue;
        }
        pqbi_add_request(work, role, sql, recipe->width + 2, terms.result_format);
        pqbi_add_arrays(work, &work->rounds[r]);
    }
}

static void add_requests(pqbi_merger *merger, pqbi_candidate *candidate, pqbi_chunk_terms terms)
{
    pqbi_workspace *const work = &merger->workspace;
    const pqbi_recipe *const recipe = &candidate->recipe;
    const size_t count = pqbi_count_statements(work);
    const bool is_all_timed = pqbi_is_timed(candidate) && times_all(candidate, count);
    const unsigned limits =
        choose_limits(candidate, is_all_timed, count == terms.batch_length, terms.gives_way);
    const bool is_timed = (limits & PQBI_LIMIT_ANY_TIME) != 0;

    if (work->has_backslash)
        pqbi_add_dialect_check(work, terms.dialect);
    /* Only the timeout in force can tell a timeout from a cancel. */
    if (limits != 0 || work->count >= LONG_CHUNK || !merger->knows_timeout)
        pqbi_add_limits(work, is_timed ? PQBI_CHUNK_START_TIMING : PQBI_CHUNK_LIMITS, limits, true);
    if (is_timed) {
        pqbi_add_int8(work, (int64_t)((double)count * candidate->timing.unmerged));
        pqbi_add_int8(work, candidate->timing.allowance);
    }

    /* Citus passes on only a SET. */
    if (limits & PQBI_LIMIT_SHARD_WAITS)
        pqbi_add_request(work, PQBI_CHUNK_CHECK, "SET LOCAL lock_timeout = '1ms'", 0, 0);
    add_rounds(work, candidate, terms);
    if (limits & PQBI_LIMIT_SHARD_WAITS)
        pqbi_add_request(work, PQBI_CHUNK_CHECK, "SET LOCAL lock_timeout TO DEFAULT", 0, 0);

    if (limits != 0)
        pqbi_add_limits(work, is_timed && !is_all_timed ? PQBI_CHUNK_END_TIMING : PQBI_CHUNK_LIMITS,
                        limits, false);
    if (recipe->quick_guard.has_stamp)
        add_quick_guard(work, PQBI_CHUNK_QUICK_GUARD, &recipe->quick_guard);
    else
        pqbi_add_request(work, PQBI_CHUNK_GUARD, recipe->guard_sql.bytes, 0, 0);
    if (is_all_timed)
        pqbi_add_request(work, PQBI_CHUNK_END_TIMING, pqbi_bare_clock_sql, 0, 1);
    if (wants_stamp(candidate))
        add_quick_guard(work, PQBI_CHUNK_STAMP, &recipe->quick_guard);
}

void pqbi_merger_build(pqbi_merger *merger, pqbi_candidate *candidate, const pqbi_run *run,
                       pqbi_chunk_terms terms, pqbi_chunk *chunk)
{
    pqbi_workspace *const work = &merger->workspace;
    const pqbi_recipe *const recipe = &candidate->recipe;

    *chunk = (pqbi_chunk){.count = run->count, .why = PQBI_WHY_FELL_BACK};
    if (candidate->state != PQBI_CANDIDATE_READY)
        return;

    pqbi_merge_reason cut = read_statements(work, candidate, run, terms.has_several_rows);
    const size_t readable = pqbi_count_statements(work);
    pqbi_schedule_rounds(work);
    chunk->why = PQBI_WHY_NO_MEMORY;
    if (work->failed)
        return;
    chunk->count = pqbi_count_statements(work);
    if (chunk->count < readable)
        cut = PQBI_WHY_REPEATED_KEYS;

    if (cut != PQBI_WHY_NONE && work->count < recipe->least_run) {
        /* Repeats this close go unmerged together, or each would have the rest read again. */
        chunk->count = cut == PQBI_WHY_REPEATED_KEYS ? readable : chunk->count;
        chunk->count += chunk->count == 0;
        chunk->why = cut;
        return;
    }
    if (!pqbi_repays(work, (work->round_count - 1) * recipe->round_cost))
        chunk->why = PQBI_WHY_REPEATED_KEYS;
    else if (recipe->citus.column != NULL && !pqbi_citus_schedule(work))
        chunk->why = PQBI_WHY_MANY_SHARDS;
    else
        add_requests(merger, candidate, terms);
    chunk->may_catch_errors =
        recipe->is_vouched_for || (candidate->inquiry.facts.footprint->effect & PQBI_EFFECT_READS);
    chunk->requests = (const void *)work->requests.bytes;
    chunk->request_count =
        work->failed ? 0 : (unsigned)(work->requests.length / sizeof *chunk->requests);
}
