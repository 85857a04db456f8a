/* Builds the requests for the leading statements of a run. */
#include "base/codec/binary.h"
#include "catalog/literals.h"
#include "catalog/sharing.h"
#include "speed/merge/candidate.h"
#include "speed/merge/citus/citus.h"
#include "speed/merge/rewrite/writer.h"
#include "speed/merge/rules.h"
#include "speed/merge/widening.h"

enum {
    MOST_CELLS = PQBI_MAX_CHUNK,
    MOST_CHUNK_BYTES = 1024 * 1024,
    /* Beyond this, copying a statement's values into arrays costs more than merging saves. */
    MOST_STATEMENT_BYTES = 16 * 1024,
    /* The dialect's, the two for the limits, the guard, the clock, and the stamp. */
    EXTRA_REQUESTS = 6 + PQBI_CITUS_REQUESTS,
    CALM_CHUNKS = 8,
    /* Beside so many statements, a query that reads the clock costs little. */
    LONG_CHUNK = 256,
    TIMING_PERIOD = 16
};

/* ---- Which statements ---- */

/*
 * Reads a row's values into cells, and narrows fits if they can join the arrays. types are its own.
 */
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
            if (!pqbi_widen(&packing->element, types[i], cell))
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

/* The defaults that several rows spell out are drawn before their others, and lastval shows which.
 */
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
static pqbi_merge_reason read_statements(pqbi_workspace *workspace, const pqbi_candidate *candidate,
                                         const pqbi_run *run, bool has_several_rows,
                                         pqbi_schedule *schedule)
{
    const size_t width = candidate->recipe.width;
    const size_t room = MOST_CELLS / (width > 0 ? width : 1);
    const size_t most = run->count < room && !has_several_rows ? run->count : room;
    pqbi_operand *const cells =
        pqbi_workspace_array(&workspace->cells, most * width, sizeof *cells);
    uint32_t *const owners = pqbi_workspace_array(&workspace->owners, most, sizeof *owners);
    unsigned char *const fits = pqbi_workspace_array(&workspace->fits, 2 * width, 1);
    size_t bytes = 0;

    if (cells == NULL || owners == NULL || fits == NULL)
        return PQBI_WHY_NO_MEMORY;
    memset(fits, PQBI_FITS_TEXT | PQBI_FITS_BINARY, width);
    *schedule = (pqbi_schedule){.cells = cells, .owners = owners};
    for (uint32_t n = 0; n < run->count && bytes < MOST_CHUNK_BYTES; n++) {
        const pqbi_statement *const statement = pqbi_run_at(run, n);
        const size_t end = schedule->count + statement->row_count;
        if (end > most)
            break;

        const unsigned char *cursor = statement->values;
        const Oid *types = statement->has_literals ? run->forms[statement->form].types
                                                   : run->written[statement->written - 1].types;
        pqbi_merge_reason why = judge_statement(candidate, statement);
        for (size_t row = schedule->count; why == PQBI_WHY_NONE && row < end; row++) {
            owners[row] = n;
            why = read_row(&candidate->recipe, &cursor, types, cells + row * width, fits, &bytes);
            types += statement->has_literals ? 0 : width;
        }
        if (why != PQBI_WHY_NONE)
            return why;
        schedule->count = end;
        schedule->has_backslash |= statement->has_backslash;
    }
    return PQBI_WHY_NONE;
}

/* ---- Their arrays ---- */

static bool goes_binary(const pqbi_workspace *workspace, size_t parameter)
{
    return (workspace->fits.bytes[parameter] & PQBI_FITS_BINARY) != 0;
}

static void write_values(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                         const pqbi_schedule *schedule, const pqbi_round *round, size_t parameter)
{
    const pqbi_element *const element = &recipe->packings[parameter].element;
    const bool binary = goes_binary(workspace, parameter);
    pqbi_buffer *const out = &workspace->bytes;

    if (binary)
        pqbi_array_start(out, element->type, round->count);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next) {
        const pqbi_operand *const cell = &schedule->cells[i * recipe->width + parameter];
        if (binary)
            pqbi_array_add_binary(out, element, cell->binary);
        else
            pqbi_array_add_text(out, (char)(n == 0 ? '{' : element->delimiter), cell->given);
    }
    if (!binary)
        pqbi_buffer_text(out, "}");
}

/* The array after the parameters' own: the sums, the followers, or else the positions. */
static void write_extra(pqbi_buffer *out, const pqbi_schedule *schedule, const pqbi_round *round)
{
    const bool has_sums = schedule->summed == PQBI_SUMMED_BY_CLIENT;

    pqbi_array_start(out, has_sums ? PQBI_OID_INT8 : PQBI_OID_INT4, round->count);
    for (uint32_t n = 0, i = round->first; n < round->count; n++, i = schedule->rows[i].next) {
        const pqbi_row *const row = &schedule->rows[i];
        if (has_sums)
            pqbi_array_add_integer(out, sizeof(int64_t), row->sum);
        else if (schedule->summed == PQBI_SUMMED_BY_SERVER)
            pqbi_array_add_integer(out, sizeof(int32_t), row->follower > 0 ? row->follower + 1 : 0);
        else
            pqbi_array_add_integer(out, sizeof(int32_t),
                                   (int64_t)schedule->owners[i] * PQBI_MAX_CHUNK + n);
    }
}

static void write_leaders(pqbi_buffer *out, const pqbi_schedule *schedule)
{
    pqbi_array_start(out, PQBI_OID_INT4, schedule->key_count);
    for (uint32_t i = 0; i < schedule->count; i++)
        if (schedule->rows[i].leader == i)
            pqbi_array_add_integer(out, sizeof(int32_t), i + 1);
}

/* Fills in one request for each round. False if memory ran out. */
static bool write_rounds(pqbi_workspace *workspace, const pqbi_recipe *recipe,
                         const pqbi_schedule *schedule, pqbi_chunk_role role, int result_format,
                         pqbi_chunk_request *requests)
{
    const size_t arrays = recipe->width + (recipe->numbered || schedule->summed) +
                          (schedule->summed == PQBI_SUMMED_BY_SERVER);
    const size_t total = arrays * schedule->round_count;
    Oid *const types = pqbi_workspace_array(&workspace->types, arrays, sizeof *types);
    int *const formats = pqbi_workspace_array(&workspace->formats, arrays, sizeof *formats);
    const char **const values = pqbi_workspace_array(&workspace->values, total, sizeof *values);
    int *const lengths = pqbi_workspace_array(&workspace->lengths, total, sizeof *lengths);
    pqbi_buffer *const out = &workspace->bytes;

    if (types == NULL || formats == NULL || values == NULL || lengths == NULL)
        return false;
    for (size_t i = 0; i < arrays; i++) {
        const Oid extra_type =
            schedule->summed == PQBI_SUMMED_BY_CLIENT ? PQBI_OID_INT8_ARRAY : PQBI_OID_INT4_ARRAY;
        types[i] = i < recipe->width ? recipe->packings[i].array_type : extra_type;
        formats[i] = i >= recipe->width || goes_binary(workspace, i);
    }

    pqbi_buffer_reset(out);
    for (size_t r = 0; r < schedule->round_count; r++) {
        for (size_t i = 0; i < arrays; i++) {
            const size_t start = out->length;
            if (i < recipe->width)
                write_values(workspace, recipe, schedule, &schedule->rounds[r], i);
            else if (i == recipe->width)
                write_extra(out, schedule, &schedule->rounds[r]);
            else
                write_leaders(out, schedule);
            lengths[r * arrays + i] = (int)(out->length - start);
            pqbi_buffer_append(out, "", 1);
        }
        requests[r].role = role;
        requests[r].request = (pqbi_request){
            .sql = schedule->summed ? recipe->summed_sql.bytes : recipe->sql.bytes,
            .count = (int)arrays,
            .types = types,
            .values = values + r * arrays,
            .lengths = lengths + r * arrays,
            .formats = formats,
            .result_format = result_format,
        };
    }
    if (out->failed)
        return false;

    /* The bytes have stopped moving. */
    const char *at = out->bytes;
    for (size_t i = 0; i < total; at += lengths[i++] + 1)
        values[i] = at;
    return true;
}

/* ---- Their requests ---- */

/* A stamp goes both ways in binary, which no setting changes. */
static pqbi_request quick_guard_request(pqbi_workspace *workspace, const pqbi_quick_guard *quick)
{
    static const int length = sizeof quick->stamp;
    static const int binary = 1;
    static const Oid type = PQBI_OID_TIMESTAMPTZ;

    workspace->stamp = quick->has_stamp ? quick->stamp : NULL;
    return (pqbi_request){quick->sql.bytes, 1, &type, &workspace->stamp, &length, &binary, binary};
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
    unsigned limits = recipe->disables_seqscan ? PQBI_LIMIT_PLANS : 0;

    /* A change by the unique key of a plain table scans nothing, unless a foreign key's check does.
     */
    if (limits != 0 && (!pqbi_has_one_plan(facts) || recipe->runs_other_queries ||
                        pqbi_target(facts)->is_complex || pqbi_target(facts)->may_have_triggers))
        limits |= PQBI_LIMIT_JIT;
    if (must_not_wait(facts, recipe) && !gives_way && recipe->citus.route == PQBI_NOT_ON_CITUS)
        limits |= recipe->is_vouched_for ? PQBI_LIMIT_DEADLOCKS : PQBI_LIMIT_WAITS;
    /* A lookup by a unique key has no other limits, and little room for a bad plan. */
    if (pqbi_is_timed(candidate) && (is_all_timed || limits != 0 || !pqbi_has_one_plan(facts)))
        limits |= is_alone ? PQBI_LIMIT_TIME : PQBI_LIMIT_SHARED_TIME;
    return limits;
}

static pqbi_chunk_request opening_request(pqbi_workspace *workspace, unsigned limits,
                                          const pqbi_timing *timing, size_t count)
{
    static const int lengths[] = {sizeof(int64_t), sizeof(int64_t)};
    static const int binary[] = {1, 1};
    static const Oid types[] = {PQBI_OID_INT8, PQBI_OID_INT8};
    const int64_t times[] = {(int64_t)((double)count * timing->unmerged), timing->allowance};
    const bool is_timed = (limits & PQBI_LIMIT_ANY_TIME) != 0;

    for (size_t i = 0; i < 2; i++) {
        pqbi_binary_put(workspace->times[i], sizeof *times, times[i]);
        workspace->opening_values[i] = workspace->times[i];
    }
    return (pqbi_chunk_request){is_timed ? PQBI_CHUNK_START_TIMING : PQBI_CHUNK_LIMITS,
                                {workspace->opening_sql.bytes, is_timed ? 2 : 0, types,
                                 workspace->opening_values, lengths, binary, 1}};
}

/*
 * The server reports a new encoding or string syntax only with its next ReadyForQuery, and
 * backslash_quote never.
 */
static pqbi_chunk_request dialect_request(pqbi_buffer *sql, pqbi_dialect dialect)
{
    pqbi_buffer_format(
        sql,
        "SELECT " PQBI_TEXT_TO_INT4(
            "CASE WHEN pg_catalog.nameeq(pg_catalog.pg_client_encoding(), '%s')"
            " AND pg_catalog.texteq(pg_catalog.current_setting('standard_conforming_strings'), "
            "'%s')"
            " AND pg_catalog.textne(pg_catalog.current_setting('backslash_quote'), 'off')"
            " THEN '0' ELSE '" PQBI_GAVE_UP "strings are read otherwise' END"),
        pg_encoding_to_char(dialect.encoding), dialect.standard_strings ? "on" : "off");
    return (pqbi_chunk_request){PQBI_CHUNK_DIALECT, {.sql = sql->bytes}};
}

static pqbi_chunk_role role_of_rounds(const pqbi_candidate *candidate,
                                      const pqbi_schedule *schedule, pqbi_chunk_terms terms)
{
    const bool has_positions =
        candidate->recipe.returns_positions && schedule->summed != PQBI_SUMMED_BY_CLIENT;

    if (terms.discards_rows && candidate->inquiry.facts.result_width > 0)
        return has_positions ? PQBI_CHUNK_DISCARDED_ROWS : PQBI_CHUNK_DISCARDED_EACH;
    if (schedule->summed == PQBI_SUMMED_BY_SERVER)
        return PQBI_CHUNK_SUMMED_ROWS;
    return has_positions ? PQBI_CHUNK_POSITIONED_ROWS : PQBI_CHUNK_ONE_ROW_EACH;
}

/* Spreads the rounds out, and returns the number of requests that they then take. */
static size_t limit_plans_between(pqbi_chunk_request *rounds, size_t count)
{
    for (size_t r = count - 1; r > 0; r--) {
        rounds[2 * r] = rounds[r];
        rounds[2 * r - 1] = (pqbi_chunk_request){
            PQBI_CHUNK_LIMITS, {.sql = pqbi_limit_plans_again_sql, .result_format = 1}};
    }
    return 2 * count - 1;
}

static bool write_requests(pqbi_merger *merger, pqbi_candidate *candidate,
                           const pqbi_schedule *schedule, pqbi_chunk_terms terms, pqbi_chunk *chunk)
{
    pqbi_workspace *const workspace = &merger->workspace;
    const pqbi_recipe *const recipe = &candidate->recipe;
    const bool is_all_timed = pqbi_is_timed(candidate) && times_all(candidate, chunk->count);
    const unsigned limits =
        choose_limits(candidate, is_all_timed, chunk->count == terms.batch_length, terms.gives_way);
    const bool is_quick = recipe->quick_guard.has_stamp;
    const pqbi_request quick = quick_guard_request(workspace, &recipe->quick_guard);
    const pqbi_request guard = is_quick ? quick : (pqbi_request){.sql = recipe->guard_sql.bytes};
    pqbi_chunk_request *const requests = pqbi_workspace_array(
        &workspace->requests, 2 * schedule->round_count + EXTRA_REQUESTS, sizeof *requests);
    size_t count = 0;

    pqbi_write_limits(&workspace->opening_sql, &workspace->closing_sql, limits);
    pqbi_buffer_reset(&workspace->dialect_sql);
    if (requests != NULL && schedule->has_backslash)
        requests[count++] = dialect_request(&workspace->dialect_sql, terms.dialect);
    if (requests == NULL || workspace->opening_sql.failed || workspace->closing_sql.failed ||
        workspace->dialect_sql.failed)
        return false;
    /* Only the timeout in force can tell a timeout from a cancel. */
    if (limits != 0 || schedule->count >= LONG_CHUNK || !merger->knows_timeout)
        requests[count++] = opening_request(workspace, limits, &candidate->timing, chunk->count);
    if (!write_rounds(workspace, recipe, schedule, role_of_rounds(candidate, schedule, terms),
                      terms.result_format, requests + count))
        return false;

    size_t rounds = schedule->round_count;
    if (recipe->citus.route != PQBI_NOT_ON_CITUS)
        rounds = pqbi_citus_requests(workspace, &candidate->inquiry.facts, recipe, schedule,
                                     requests + count);
    else if (recipe->disables_seqscan && recipe->runs_other_queries)
        rounds = limit_plans_between(requests + count, rounds);
    if (rounds == 0)
        return false;
    count += rounds;
    if (limits != 0)
        requests[count++] = (pqbi_chunk_request){
            (limits & PQBI_LIMIT_ANY_TIME) && !is_all_timed ? PQBI_CHUNK_END_TIMING
                                                            : PQBI_CHUNK_LIMITS,
            {.sql = workspace->closing_sql.bytes, .result_format = 1}};
    requests[count++] =
        (pqbi_chunk_request){is_quick ? PQBI_CHUNK_QUICK_GUARD : PQBI_CHUNK_GUARD, guard};
    if (is_all_timed)
        requests[count++] = (pqbi_chunk_request){PQBI_CHUNK_END_TIMING,
                                                 {.sql = pqbi_bare_clock_sql, .result_format = 1}};
    if (wants_stamp(candidate))
        requests[count++] = (pqbi_chunk_request){PQBI_CHUNK_STAMP, quick};

    chunk->may_catch_errors =
        recipe->is_vouched_for || (candidate->inquiry.facts.footprint->effect & PQBI_EFFECT_READS);
    chunk->requests = requests;
    chunk->request_count = (unsigned)count;
    return true;
}

static bool has_too_many_rounds(const pqbi_recipe *recipe, const pqbi_schedule *schedule)
{
    const size_t cost = (schedule->round_count - 1) * recipe->round_cost;
    return cost > 0 && schedule->count < recipe->least_run + cost;
}

void pqbi_merger_build(pqbi_merger *merger, pqbi_candidate *candidate, const pqbi_run *run,
                       pqbi_chunk_terms terms, pqbi_chunk *chunk)
{
    pqbi_workspace *const workspace = &merger->workspace;
    const pqbi_recipe *const recipe = &candidate->recipe;
    pqbi_schedule schedule = {0};

    *chunk = (pqbi_chunk){.count = run->count, .why = PQBI_WHY_FELL_BACK};
    if (candidate->state != PQBI_CANDIDATE_READY)
        return;

    pqbi_merge_reason cut =
        read_statements(workspace, candidate, run, terms.has_several_rows, &schedule);
    const size_t readable = pqbi_count_statements(&schedule);
    chunk->why = PQBI_WHY_NO_MEMORY;
    if (cut == PQBI_WHY_NO_MEMORY || !pqbi_schedule_rounds(workspace, recipe, &schedule))
        return;
    chunk->count = pqbi_count_statements(&schedule);
    if (chunk->count < readable)
        cut = PQBI_WHY_REPEATED_KEYS;

    if (cut != PQBI_WHY_NONE && schedule.count < recipe->least_run) {
        /* Repeats this close go unmerged together, or each would have the rest read again. */
        chunk->count = cut == PQBI_WHY_REPEATED_KEYS ? readable : chunk->count;
        chunk->count += chunk->count == 0;
        chunk->why = cut;
        return;
    }
    if (has_too_many_rounds(recipe, &schedule))
        chunk->why = PQBI_WHY_REPEATED_KEYS;
    else if (recipe->citus.route != PQBI_NOT_ON_CITUS && !pqbi_citus_schedule(recipe, &schedule))
        chunk->why = PQBI_WHY_MANY_SHARDS;
    else
        (void)write_requests(merger, candidate, &schedule, terms, chunk);
}
