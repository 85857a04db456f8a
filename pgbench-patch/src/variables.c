/*
 * \gset and \aset inside a batch. Their variables are set when the batch ends,
 * so until then a read would get the value of an earlier transaction. Most
 * names show in the SQL; the rest are checked when the results come. A
 * parameter need not wait, where it can be a reference to the \gset's column.
 */

static BatchVariable *track_variable(BatchClient *client, const char *name, bool is_prefix)
{
    for (size_t i = 0; i < client->variables.count; i++) {
        BatchVariable *variable = &client->variables.items[i];

        if (variable->is_prefix == is_prefix && strcmp(variable->name, name) == 0)
            return variable;
    }
    BATCH_APPEND(client->variables, (BatchVariable){.name = name, .is_prefix = is_prefix});
    return &client->variables.items[client->variables.count - 1];
}

static size_t last_assignment(const BatchClient *client, const char *name)
{
    for (size_t i = 0; i < client->variables.count; i++) {
        const BatchVariable *variable = &client->variables.items[i];

        if (!variable->is_prefix && strcmp(variable->name, name) == 0)
            return variable->assigned_at;
    }
    return 0;
}

static void promise(BatchClient *client, const char *name, bool is_prefix, int line, size_t column)
{
    BatchVariable *variable = track_variable(client, name, is_prefix);

    variable->promised_at = client->queued.count;
    variable->promised_line = line;
    variable->column = column;
}

/* Comes after the command's statements have been queued. */
static void note_promises(BatchClient *client, const Command *command)
{
    const BatchCommand *batch = &command->batch;
    /* \aset takes the last of any number of rows, or none. */
    const bool are_columns = command->meta == META_GSET && !batch->may_set_more;

    for (size_t i = 0; i < batch->sets.count; i++)
        promise(client, batch->sets.items[i], false, batch->line, are_columns ? i : PQB_NO_COLUMN);
    if (batch->may_set_more)
        promise(client, command->varprefix, true, batch->line, PQB_NO_COLUMN);
}

/* A \set after a \gset wins, as it does without a batch. */
static void note_assignment(BatchClient *client, const Command *command)
{
    if (client->variables.count > 0 &&
        (command->meta == META_SET || command->meta == META_SETSHELL))
        track_variable(client, command->argv[1], false)->assigned_at = client->queued.count;
}

/* The promise that a read of name depends on, a certain one if there is one; or NULL. */
static const BatchVariable *awaited_by(const BatchClient *client, const char *name)
{
    const size_t assigned_at = last_assignment(client, name);
    const BatchVariable *possible = NULL;

    for (size_t i = 0; i < client->variables.count; i++) {
        const BatchVariable *variable = &client->variables.items[i];

        if (variable->promised_at <= assigned_at)
            continue;
        if (!variable->is_prefix && strcmp(variable->name, name) == 0)
            return variable;
        if (variable->is_prefix && strncmp(variable->name, name, strlen(variable->name)) == 0)
            possible = variable;
    }
    return possible;
}

/* The promise that a parameter of this name can refer to, or NULL. */
static const BatchVariable *source_of(const BatchClient *client, const char *name)
{
    const BatchVariable *source = querymode != QUERY_SIMPLE ? awaited_by(client, name) : NULL;

    if (source == NULL || source->column == PQB_NO_COLUMN)
        return NULL;
    for (size_t i = 0; i < client->variables.count; i++) {
        const BatchVariable *later = &client->variables.items[i];

        if (later->is_prefix && later->promised_at > source->promised_at &&
            strncmp(later->name, name, strlen(later->name)) == 0)
            return NULL;
    }
    return source;
}

/* The promise that keeps the command from reading this variable now, or NULL. */
static const BatchVariable *obstacle_to(const BatchClient *client, const Command *command,
                                        const char *name)
{
    if (command->type == SQL_COMMAND && source_of(client, name) != NULL)
        return NULL;
    return awaited_by(client, name);
}

/* An \elif after a branch that was taken is passed over without a look at its condition. */
static size_t read_count(const CState *st, const Command *command)
{
    if (st->batch.variables.count == 0 ||
        (command->meta == META_ELIF && conditional_stack_peek(st->cstack) == IFSTATE_TRUE))
        return 0;
    return command->batch.reads.count;
}

static bool may_need_result(const CState *st, const Command *command)
{
    for (size_t i = 0; i < read_count(st, command); i++) {
        if (obstacle_to(&st->batch, command, command->batch.reads.items[i].name) != NULL)
            return true;
    }
    return false;
}

static void abort_early_read(CState *st, int command, const char *name, const char *verb,
                             int promised_line)
{
    char *why = psprintf("variable \"%s\" is used before the batch ends, but the result of line %d "
                         "%s it only then; use it after \\endbatch",
                         name, promised_line, verb);

    abort_client(st, command, command_at(st, command)->batch.line, why);
    pg_free(why);
}

/* Returns false, and aborts the client, if the command reads a result of its own batch. */
static bool check_reads(CState *st, const Command *command)
{
    BatchClient *client = &st->batch;

    for (size_t i = 0; i < read_count(st, command); i++) {
        const BatchRead *read = &command->batch.reads.items[i];
        const BatchVariable *awaited = obstacle_to(client, command, read->name);

        if (awaited == NULL)
            continue;
        if (!awaited->is_prefix ||
            (!read->is_quoted && lookupVariable(&st->variables, read->name) == NULL)) {
            abort_early_read(st, st->command, read->name, awaited->is_prefix ? "can set" : "sets",
                             awaited->promised_line);
            return false;
        }
        BATCH_APPEND(client->doubts,
                     (BatchDoubt){read->name, st->command, last_assignment(client, read->name),
                                  client->queued.count});
    }
    return true;
}

static bool store_variable(CState *st, size_t i, char *name, const char *value)
{
    const BatchClient *client = &st->batch;
    const BatchStatement *statement = &client->queued.items[i];
    const bool is_gset = command_at(st, statement->command)->meta == META_GSET;

    for (size_t d = 0; d < client->doubts.count; d++) {
        const BatchDoubt *doubt = &client->doubts.items[d];

        if (doubt->first <= i && i < doubt->end && strcmp(doubt->name, name) == 0) {
            abort_early_read(st, doubt->command, name, "sets", statement->line);
            pg_log_error_detail("The batch has run, with the variable's earlier value.");
            return false;
        }
    }
    if (last_assignment(client, name) > i ||
        putVariable(&st->variables, is_gset ? "gset" : "aset", name, value))
        return true;
    abort_client(st, statement->command, statement->line, "error storing into a variable");
    return false;
}

static bool store_result(CState *st, size_t i)
{
    const BatchStatement *statement = &st->batch.queued.items[i];
    const Command *command = command_at(st, statement->command);
    const int rows = (int)pqb_row_count(st->batch.current, i);
    const PGresult *result;
    bool is_stored = true;

    if (command->meta == META_GSET && rows != 1) {
        char why[64];

        snprintf(why, sizeof(why), "expected one row, got %d", rows);
        abort_client(st, statement->command, statement->line, why);
        return false;
    }
    if (rows == 0)
        return true;
    result = pqb_result(st->batch.current, i);
    if (result == NULL)
        pg_fatal("out of memory");
    for (int column = 0; is_stored && column < PQnfields(result); column++) {
        char *name = psprintf("%s%s", command->varprefix, PQfname(result, column));

        is_stored = store_variable(st, i, name, PQgetvalue(result, rows - 1, column));
        pg_free(name);
    }
    return is_stored;
}

/* Returns false if it had to abort the client. */
static bool store_results(CState *st)
{
    for (size_t i = 0; i < st->batch.queued.count; i++) {
        if (st->batch.queued.items[i].is_kept && !store_result(st, i))
            return false;
    }
    return true;
}
