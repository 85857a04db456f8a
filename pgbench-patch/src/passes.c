/*
 * --batch-passes: a transaction of pgbench's is several passes through its script.
 *
 * A frame is a pair of commands around all of a script's SQL: BEGIN and COMMIT, or \beginbatch and
 * \endbatch. It opens in the first pass and closes in the last, so that nothing parts the passes.
 */

static bool is_sql_word(const Command *command, const char *words)
{
    return command->type == SQL_COMMAND && token_is(token_at(command->argv[0]), words);
}

static bool is_lone_control(const Command *command, const char *words)
{
    const char *sql = command->argv[0];

    return is_sql_word(command, words) && !has_word(sql, "prepared chain") &&
           *skip_blanks(statement_end(sql) + (*statement_end(sql) == ';')) == '\0';
}

static bool is_control(const Command *command)
{
    return is_sql_word(command, "begin start commit end rollback abort");
}

static bool is_batch_edge(const Command *command)
{
    return command->batch.role == BATCH_ROLE_BEGIN || command->batch.role == BATCH_ROLE_END;
}

/* An \if counts as work, so that no frame stands inside one. */
static bool only_computes(const Command *command)
{
    return command->meta == META_SET;
}

static bool is_frame(Command *const *first, Command *const *last)
{
    const bool of_batch =
        (*first)->batch.role == BATCH_ROLE_BEGIN && (*last)->batch.role == BATCH_ROLE_END;

    if (!of_batch &&
        !(is_lone_control(*first, "begin start") && is_lone_control(*last, "commit end")))
        return false;
    /* A ROLLBACK between them would undo the earlier passes too. */
    for (Command *const *inner = first + 1; inner < last; inner++) {
        if (of_batch ? is_batch_edge(*inner) : is_control(*inner))
            return false;
    }
    return true;
}

static void find_frames(const ParsedScript *script)
{
    Command *const *first = script->commands;
    Command *const *last = first;

    while (last[1] != NULL)
        last++;
    while (first < last) {
        if (only_computes(*first)) {
            first++;
        } else if (only_computes(*last)) {
            last--;
        } else if (is_frame(first, last)) {
            (*first++)->batch.opens_frame = true;
            (*last--)->batch.closes_frame = true;
        } else {
            return;
        }
    }
}

/* True if it has moved on: to the next pass, or past a frame's command that this pass leaves out.
 */
static bool follow_passes(CState *st, const Command *command)
{
    const bool is_last = st->batch.pass + 1 >= batch_passes;

    if (command == NULL && !is_last) {
        st->batch.pass++;
        st->command = 0;
        return true;
    }
    if (command == NULL || !((command->batch.opens_frame && st->batch.pass > 0) ||
                             (command->batch.closes_frame && !is_last)))
        return false;
    st->command++;
    return true;
}

/*
 * A batch is a transaction by itself, and one that has a BEGIN shares nothing in a pool. So a frame
 * of those that gives no mode is left out there. True if it has moved past this command.
 */
static bool leave_out_frame(CState *st, const Command *command)
{
    BatchClient *client = &st->batch;

    if (pool_size == 0 || command == NULL || command->type != SQL_COMMAND)
        return false;
    if (command->batch.opens_frame && client->kind == BATCH_CLOSED &&
        !has_word(command->argv[0], "isolation read deferrable"))
        client->is_in_frame = true;
    else if (command->batch.closes_frame && client->is_in_frame)
        client->is_in_frame = false;
    else
        return false;
    st->command++;
    return true;
}
