/*
 * One client's batch: it is filled as the script runs, sealed, and waited for
 * in pgbench's own event loop, in the state CSTATE_WAIT_RESULT.
 */

static void open_batch(CState *st, BatchKind kind, unsigned flags)
{
    BatchClient *client = &st->batch;
    const bool keeps_rows = script_keeps_rows[st->use_file];
    pqb_batch **reused =
        &client->reused[keeps_rows][(flags & PQB_REGROUP) != 0][flags & ~PQB_REGROUP];

    if (client->conn == NULL && !batch_has_pool())
        client->conn = attach_with_options(st->con);
    if (*reused == NULL)
        *reused = pqb_batch_new(flags | (keeps_rows ? 0 : PQB_DISCARD_ROWS) |
                                (querymode == QUERY_PREPARED ? 0 : PQB_NO_PREPARE));
    client->merges = (flags & PQB_MERGE) != 0;
    client->current = *reused;
    if (client->current == NULL)
        pg_fatal("out of memory");
    pqb_batch_clear(client->current);
    client->kind = kind;
    client->first_command = st->command;
}

static void close_batch(BatchClient *client)
{
    client->kind = BATCH_CLOSED;
    client->in_flight = false;
    client->queued.count = 0;
    client->variables.count = 0;
    client->doubts.count = 0;
}

/* An integer that has no text yet is left for the library to write, which needs no allocation. */
static pqb_value value_of(CState *st, char *name)
{
    Variables *variables = &st->variables;
    const BatchVariable *source = source_of(&st->batch, name);
    const Variable *variable = lookupVariable(variables, name);

    if (source != NULL)
        return pqb_ref(source->promised_at - 1, source->column);
    if (variable == NULL)
        return pqb_null();
    if (variable->svalue != NULL)
        return pqb_text(variable->svalue);
    if (variable->value.type == PGBT_INT)
        return pqb_int(variable->value.u.ival);
    return pqb_text(getVariable(variables, name));
}

static int add_statement(CState *st, const Command *command, const BatchStatement *statement)
{
    pqb_value values[MAX_ARGS];
    char *filled = NULL;
    const char *sql = statement->sql;
    int status;

    if (querymode == QUERY_SIMPLE)
        sql = filled = assignVariables(&st->variables, pg_strdup(sql));
    for (int i = 1; i < command->argc; i++)
        values[i - 1] = value_of(st, command->argv[i]);
    pg_log_debug("client %d adding to batch %s", st->id, sql);
    status = pqb_add_values(st->batch.current, sql, (size_t)command->argc - 1, values);
    free(filled);
    return status;
}

static void queue_command(CState *st, const Command *command)
{
    BatchClient *client = &st->batch;

    for (size_t i = 0; i < command->batch.statements.count; i++) {
        const BatchStatement *statement = &command->batch.statements.items[i];

        if (add_statement(st, command, statement) != PQB_OK) {
            abort_client(st, st->command, statement->line, pqb_error_message(client->current));
            return;
        }
        BATCH_APPEND(client->queued, *statement);
    }
    note_promises(client, command);
    st->state = CSTATE_END_COMMAND;
}

/* ---- When the batch has finished ---- */

static const BatchStatement *last_queued(const BatchClient *client)
{
    return &client->queued.items[client->queued.count - 1];
}

/* Applies pgbench's rule to one error: it may be tried again, or it aborts the client. */
static void take_error(CState *st, int command, int line, const char *sqlstate, const char *message)
{
    const EStatus status = getSQLErrorStatus(sqlstate);

    if (!canRetryError(status)) {
        abort_client(st, command, line, message);
        return;
    }
    if (verbose_errors)
        pg_log_info("%s:%d: client %d got an error in command %d (SQL) of script %d; %s",
                    sql_script[st->use_file].desc, line, st->id, command, st->use_file, message);
    if (st->state == CSTATE_WAIT_RESULT) {
        st->state = CSTATE_ERROR;
        st->estatus = status;
        st->command = command;
    }
}

static void take_statement_error(CState *st, size_t i)
{
    const BatchStatement *statement = &st->batch.queued.items[i];
    const PGresult *error = pqb_result(st->batch.current, i);

    take_error(st, statement->command, statement->line, PQresultErrorField(error, PG_DIAG_SQLSTATE),
               error != NULL ? PQresultErrorMessage(error)
                             : pqb_statement_error_message(st->batch.current, i));
}

static void take_failure(CState *st)
{
    const BatchClient *client = &st->batch;
    const pqb_batch *batch = client->current;

    for (size_t i = 0; i < client->queued.count; i++) {
        if (pqb_outcome_of(batch, i) == PQB_FAILED)
            take_statement_error(st, i);
    }
    /* A refused commit or a lost connection is no statement's fault: it goes to the batch's end. */
    if (st->state == CSTATE_WAIT_RESULT || pqb_status(batch) != PQB_E_STATEMENT) {
        const int end = client->kind == BATCH_EXPLICIT ? st->command : last_queued(client)->command;

        if (st->state != CSTATE_ABORTED)
            take_error(st, end, command_at(st, end)->batch.line, pqb_error_sqlstate(batch),
                       pqb_error_message(batch));
    }
}

static void finish_batch(CState *st)
{
    BatchClient *client = &st->batch;

    if (client->merges && pqb_status(client->current) == PQB_OK)
        count_reasons(client);
    if (pqb_status(client->current) != PQB_OK) {
        take_failure(st);
    } else if (store_results(st)) {
        /* An automatic batch ended before the current command, which has yet to run. */
        st->state = client->kind == BATCH_EXPLICIT ? CSTATE_END_COMMAND : CSTATE_START_COMMAND;
        if (client->kind == BATCH_AUTOMATIC && report_per_command)
            command_at(st, last_queued(client)->command)->stats.sum +=
                PG_TIME_GET_DOUBLE(pg_time_now() - client->sealed_at);
    }
    close_batch(client);
}

static void seal_batch(CState *st)
{
    BatchClient *client = &st->batch;

    if (client->queued.count == 0) {
        close_batch(client);
        st->state = CSTATE_END_COMMAND;
        return;
    }
    if (client->is_in_frame) {
        abort_client(st, st->command, command_at(st, st->command)->batch.line,
                     "the batch ends here, but with --pool a transaction must be one batch");
        return;
    }
    pg_log_debug("client %d sending a batch of %zu", st->id, client->queued.count);
    if (report_per_command || batch_has_pool())
        client->sealed_at = pg_time_now();
    st->state = CSTATE_WAIT_RESULT;
    client->in_flight = true;
    client->socket_is_ready = false;
    if (batch_has_pool() ? !submit_batch(st) : pqb_seal(client->conn, client->current) != PQB_OK)
        finish_batch(st);
}

/* ---- The state machine ---- */

static bool ends_automatic_batch(const CState *st, const Command *command)
{
    return command == NULL ||
           (command->batch.role != BATCH_ROLE_SQL && command->batch.role != BATCH_ROLE_NONE) ||
           may_need_result(st, command);
}

static unsigned place_of(const CState *st)
{
    if (st->batch.kind != BATCH_CLOSED)
        return IN_BATCH;
    return PQpipelineStatus(st->con) == PQ_PIPELINE_OFF ? OUTSIDE : IN_PIPELINE;
}

/* Returns false if the command is pgbench's to run. */
static bool run_command(CState *st, const Command *command, pg_time_usec_t *now)
{
    const BatchRole role = command->batch.role;
    const bool is_sql = command->type == SQL_COMMAND;
    const unsigned place = place_of(st);
    const char *mistake = misplacement(command, place);

    if (mistake != NULL) {
        abort_client(st, st->command, command->batch.line, mistake);
        return true;
    }
    if (st->batch.kind == BATCH_EXPLICIT && !check_reads(st, command))
        return true;
    if (role == BATCH_ROLE_SQL && place == OUTSIDE && batch_everything)
        open_batch(st, BATCH_AUTOMATIC, automatic_flags);
    if (is_sql ? st->batch.kind == BATCH_CLOSED
               : role != BATCH_ROLE_BEGIN && role != BATCH_ROLE_END) {
        note_assignment(&st->batch, command);
        return false;
    }

    if (report_per_command)
        st->stmt_begin = pg_time_now();
    if (is_sql) {
        queue_command(st, command);
    } else if (role == BATCH_ROLE_BEGIN) {
        open_batch(st, BATCH_EXPLICIT,
                   command->batch.flags | (command->batch.opens_frame ? automatic_flags : 0));
        st->state = CSTATE_END_COMMAND;
    } else {
        seal_batch(st);
    }
    *now = 0;
    return true;
}

static bool start_command(CState *st, pg_time_usec_t *now)
{
    const BatchClient *client = &st->batch;
    const Command *command = command_at(st, st->command);

    if (follow_passes(st, command) || leave_out_frame(st, command))
        return true;
    if (client->kind == BATCH_AUTOMATIC && ends_automatic_batch(st, command)) {
        seal_batch(st);
        return true;
    }
    if (command != NULL)
        return run_command(st, command, now);
    if (client->kind == BATCH_CLOSED)
        return false;
    abort_client(st, client->first_command, command_at(st, client->first_command)->batch.line,
                 unclosed_batch);
    return true;
}

typedef enum {
    BATCH_STEP_DECLINED, /* the state is pgbench's to handle */
    BATCH_STEP_TAKEN,
    BATCH_STEP_WAITS /* back to the event loop */
} BatchStep;

static bool has_finished(BatchClient *client)
{
    if (batch_has_pool())
        return client->is_done;
    /* Right after the seal a read would come back empty. A failure shows in the batch. */
    if (client->socket_is_ready || pqb_timeout_ms(client->conn) == 0)
        (void)pqb_process(client->conn);
    client->socket_is_ready = false;
    return pqb_next_done(client->conn) != NULL;
}

/* Has the first look at each step of pgbench's state machine. */
static BatchStep batch_step(CState *st, pg_time_usec_t *now)
{
    BatchClient *client = &st->batch;

    if (!client->in_flight) {
        if (st->state == CSTATE_START_TX || st->state == CSTATE_RETRY)
            client->pass = 0;
        if (st->state == CSTATE_START_COMMAND && start_command(st, now))
            return BATCH_STEP_TAKEN;
        return BATCH_STEP_DECLINED;
    }
    if (!has_finished(client))
        return BATCH_STEP_WAITS;
    st->state = CSTATE_WAIT_RESULT;
    finish_batch(st);
    *now = 0;
    return BATCH_STEP_TAKEN;
}

/* ---- The event loop ---- */

/* Adjusts the entry that pgbench has just added for this client. */
static void batch_watch(const CState *st, socket_set *sockets, pg_time_usec_t *sleep_usec)
{
    int timeout_ms;

    if (!st->batch.in_flight)
        return;
    sockets->pollfds[sockets->curfds - 1].events = pqb_events(st->batch.conn);
    timeout_ms = pqb_timeout_ms(st->batch.conn);
    if (timeout_ms >= 0)
        *sleep_usec = Min(*sleep_usec, (pg_time_usec_t)timeout_ms * 1000);
}

/* Stands in for socket_has_input, which knows nothing of writing or of timeouts. */
static bool batch_can_advance(CState *st, socket_set *sockets, int fd, int index)
{
    BatchClient *client = &st->batch;

    if (!client->in_flight)
        return socket_has_input(sockets, fd, index);
    client->socket_is_ready = index < sockets->curfds && sockets->pollfds[index].revents != 0;
    return client->socket_is_ready || pqb_timeout_ms(client->conn) == 0;
}

/* Comes before the connection is closed; also for a client that has none. */
static void batch_disconnect(CState *st)
{
    BatchClient *client = &st->batch;

    while (client->reasons.count > 0)
        add_to_reasons(client->reasons.items[--client->reasons.count]);
    if (batch_has_pool())
        leave_pool();
    if (client->conn == NULL)
        return;
    count_connection(client->conn);
    (void)pqb_detach(client->conn);
    client->conn = NULL;
    close_batch(client);
}
