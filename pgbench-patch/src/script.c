/* Scripts: the two new commands, each command's line, and mistakes that show before a run. */

/* The script being parsed, and how far. Parsing is over before the threads start. */
static struct {
    const char *source;
    char *text;
    const char *position;
    int line;
} parsed;

/* Whether each script has a \gset or \aset. */
static bool script_keeps_rows[MAX_SCRIPTS];

/* Returns the text to parse, without what editors add and the lexer would choke on. */
static const char *batch_open_script(const char *script, const char *source)
{
    static const char utf8_mark[] = "\xEF\xBB\xBF";

    if (strncmp(script, "\xFF\xFE", 2) == 0 || strncmp(script, "\xFE\xFF", 2) == 0)
        syntax_error(source, 1, NULL, NULL, "the script is in UTF-16: save it as UTF-8", NULL, -1);
    if (strncmp(script, utf8_mark, strlen(utf8_mark)) == 0)
        script += strlen(utf8_mark);

    pg_free(parsed.text);
    parsed.source = source;
    parsed.position = parsed.text = pg_strdup(script);
    parsed.line = 1;
    if (strchr(script, '\n') == NULL) {
        for (char *p = parsed.text; (p = strchr(p, '\r')) != NULL;)
            *p = '\n';
    }
    return parsed.text;
}

static BatchRole role_of_word(const char *word)
{
    if (pg_strcasecmp(word, "beginbatch") == 0)
        return BATCH_ROLE_BEGIN;
    if (pg_strcasecmp(word, "endbatch") == 0)
        return BATCH_ROLE_END;
    return BATCH_ROLE_NONE;
}

static bool batch_knows_command(const Command *command)
{
    return role_of_word(command->argv[0]) != BATCH_ROLE_NONE;
}

static BatchRole role_of(const Command *command)
{
    if (command->type == SQL_COMMAND)
        return must_run_alone(command->lines.data) ? BATCH_ROLE_LONE_SQL : BATCH_ROLE_SQL;
    switch (command->meta) {
    case META_SLEEP:
    case META_SHELL:
    case META_SETSHELL:
        return BATCH_ROLE_BARRIER;
    case META_STARTPIPELINE:
#if PG_VERSION_NUM >= 170000
    case META_SYNCPIPELINE:
#endif
    case META_ENDPIPELINE:
        return BATCH_ROLE_PIPELINE;
    default:
        return role_of_word(command->argv[0]);
    }
}

static void parse_batch_words(Command *command)
{
    const bool begins = command->batch.role == BATCH_ROLE_BEGIN;

    for (int i = 1; i < command->argc; i++) {
        const char *word = command->argv[i];

        if (begins && merging_flags(word) != 0)
            command->batch.flags |= merging_flags(word);
        else if (begins && pg_strcasecmp(word, "independent") == 0)
            command->batch.flags |= PQB_INDEPENDENT;
        else
            syntax_error(parsed.source, command->batch.line, command->first_line, command->argv[0],
                         begins ? "unknown word, must be regroup, merge or independent"
                                : "unexpected argument",
                         word, -1);
    }
}

static const char *scanner_position(PsqlScanState scanner)
{
#if PG_VERSION_NUM >= 180000
    int line;
    int offset;

    psql_scan_get_location(scanner, &line, &offset);
    return parsed.text + offset;
#else
    return parsed.text + expr_scanner_offset(scanner);
#endif
}

/* Takes each command as it is parsed; NULL stands for a stretch that held none. */
static void batch_note_command(Command *command, PsqlScanState scanner)
{
    const char *end = scanner_position(scanner);

    if (command != NULL) {
        command->batch = (BatchCommand){
            .role = role_of(command),
            .line = parsed.line + count_lines(parsed.position, skip_blanks(parsed.position))};
        if (command->batch.role == BATCH_ROLE_BEGIN || command->batch.role == BATCH_ROLE_END)
            parse_batch_words(command);
    }
    parsed.line += count_lines(parsed.position, end);
    parsed.position = end;
}

/* ---- Where a command may stand ---- */

/* Bits, since after an \if a script can be in more than one place. */
enum { OUTSIDE = 1, IN_BATCH = 2, IN_PIPELINE = 4 };

static const char unclosed_batch[] = "\\beginbatch without matching \\endbatch";

/* Why the command is wrong in all of these places, or NULL. */
static const char *misplacement(const Command *command, unsigned places)
{
    switch (command->batch.role) {
    case BATCH_ROLE_BEGIN:
        if (places & OUTSIDE)
            return NULL;
        return places & IN_BATCH ? "batches cannot be nested"
                                 : "a batch cannot begin inside a pipeline";
    case BATCH_ROLE_END:
        return places & IN_BATCH ? NULL : "\\endbatch without matching \\beginbatch";
    case BATCH_ROLE_PIPELINE:
        return places == IN_BATCH ? "a pipeline cannot be used inside a batch" : NULL;
    default:
        return NULL;
    }
}

typedef struct {
    const ParsedScript *script;
    Command *const *next;
    const Command *last_begin;
} ScriptWalk;

static void refuse(const ScriptWalk *walk, const Command *command, const char *why)
{
    syntax_error(walk->script->desc, command->batch.line, command->first_line, NULL, why, NULL, -1);
}

static unsigned places_after(ScriptWalk *walk, const Command *command, unsigned places)
{
    const char *why = misplacement(command, places);

    if (why != NULL)
        refuse(walk, command, why);
    if (command->batch.role == BATCH_ROLE_BEGIN) {
        walk->last_begin = command;
        return IN_BATCH;
    }
    if (command->batch.role == BATCH_ROLE_END || command->meta == META_ENDPIPELINE)
        return OUTSIDE;
    return command->meta == META_STARTPIPELINE ? IN_PIPELINE : places;
}

/*
 * Checks up to the matching \endif or the script's end, and returns the places
 * that it can be in by then. What is wrong on some paths only is left to the run.
 */
static unsigned check_branches(ScriptWalk *walk, unsigned entry) /* NOLINT(misc-no-recursion) */
{
    unsigned places = entry;
    unsigned earlier_branches = 0;
    unsigned if_none_is_taken = entry;

    while (*walk->next != NULL) {
        const Command *command = *walk->next++;

        if (command->meta == META_IF) {
            places = check_branches(walk, places);
        } else if (command->meta == META_ELIF || command->meta == META_ELSE) {
            earlier_branches |= places;
            places = entry;
            if (command->meta == META_ELSE)
                if_none_is_taken = 0;
        } else if (command->meta == META_ENDIF) {
            return places | earlier_branches | if_none_is_taken;
        } else {
            places = places_after(walk, command, places);
        }
    }
    return places;
}

/* ---- What a command sends, reads and sets ---- */

static void list_statements(Command *command, int index)
{
    BatchCommand *batch = &command->batch;
    const char *first = skip_blanks(command->argv[0]);
    const char *from = command->argv[0];

    /* Only the simple protocol takes several statements at once; the others refuse them whole. */
    for (;;) {
        const char *end = querymode == QUERY_SIMPLE ? statement_end(from) : from + strlen(from);
        const bool is_last = *end == '\0' || *skip_blanks(end + 1) == '\0';
        const bool is_kept = command->meta == META_ASET || (command->meta == META_GSET && is_last);

        BATCH_APPEND(batch->statements,
                     (BatchStatement){is_last ? pg_strdup(from) : pnstrdup(from, end - from),
                                      batch->line + count_lines(first, skip_blanks(from)), index,
                                      is_kept});
        if (is_kept && !list_columns(from, command->varprefix, &batch->sets))
            batch->may_set_more = true;
        if (is_last)
            return;
        from = end + 1;
    }
}

static void list_sql_reads(BatchCommand *batch, const char *sql)
{
    bool is_quoted = false;

    for (const char *p = sql; *p != '\0'; p++) {
        char *name;
        int length;

        if (*p == '\'')
            is_quoted = !is_quoted;
        if (*p != ':' || (p > sql && p[-1] == ':'))
            continue;
        name = parseVariable(p, &length);
        if (name != NULL)
            BATCH_APPEND(batch->reads, (BatchRead){name, is_quoted});
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void list_expression_reads(BatchCommand *batch, const PgBenchExpr *expr)
{
    if (expr->etype == ENODE_VARIABLE)
        BATCH_APPEND(batch->reads, (BatchRead){expr->u.variable.varname, false});
    if (expr->etype != ENODE_FUNCTION)
        return;
    for (const PgBenchExprLink *arg = expr->u.function.args; arg != NULL; arg = arg->next)
        list_expression_reads(batch, arg->expr);
}

static void list_reads(Command *command)
{
    if (command->type == SQL_COMMAND) {
        list_sql_reads(&command->batch, command->lines.data);
    } else if (command->expr != NULL) {
        list_expression_reads(&command->batch, command->expr);
    } else {
        for (int i = 1; i < command->argc; i++) {
            if (command->argv[i][0] == ':')
                BATCH_APPEND(command->batch.reads, (BatchRead){command->argv[i] + 1, false});
        }
    }
}

/* Comes after the options, since -M may follow -f. */
static void batch_prepare_script(const ParsedScript *script)
{
    ScriptWalk walk = {script, script->commands, NULL};

    if (pool_size > 0 && is_connect)
        pg_fatal("--pool cannot be combined with -C");
    if (check_branches(&walk, OUTSIDE) == IN_BATCH)
        refuse(&walk, walk.last_begin, unclosed_batch);
    for (int i = 0; script->commands[i] != NULL; i++) {
        const BatchRole role = script->commands[i]->batch.role;

        if (pool_size > 0 && (role == BATCH_ROLE_LONE_SQL || role == BATCH_ROLE_PIPELINE))
            refuse(&walk, script->commands[i], "with --pool, only batches can be sent");
        script_keeps_rows[script - sql_script] |= script->commands[i]->varprefix != NULL;
        list_reads(script->commands[i]);
        if (script->commands[i]->type == SQL_COMMAND)
            list_statements(script->commands[i], i);
    }
    if (batch_passes > 1 || pool_size > 0)
        find_frames(script);
}

static Command *command_at(const CState *st, int index)
{
    return sql_script[st->use_file].commands[index];
}

/* Reports why the client stops, and stops it. */
static void abort_client(CState *st, int command, int line, const char *why)
{
    pg_log_error("%s:%d: client %d script %d aborted in command %d: %s",
                 sql_script[st->use_file].desc, line, st->id, st->use_file, command, why);
    st->state = CSTATE_ABORTED;
}
