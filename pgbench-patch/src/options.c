/* The command line: --batch, --batch-passes, --batch-option and --pool. */

typedef struct {
    const char *name;
    const char *values;
    pqb_option option;
    bool is_given;
    int64 value;
} BatchOption;

static BatchOption library_options[] = {
    {"send_buffer_min", "bytes, or a number with kB or MB", PQB_OPT_SEND_BUFFER_MIN, false, 0},
    {"cache_size", "a number of statements", PQB_OPT_CACHE_SIZE, false, 0},
    {"merge_chunk", "a number of statements, at least 2", PQB_OPT_MERGE_CHUNK, false, 0},
    {"merge_least", "0, or a number of statements from 2", PQB_OPT_MERGE_LEAST, false, 0},
    {"merge_allowance_ms", "milliseconds", PQB_OPT_MERGE_ALLOWANCE_MS, false, 0},
    {"merge_sequences", "0 or 1", PQB_OPT_MERGE_SEQUENCES, false, 0},
    {"pooler", "detect, no or yes", PQB_OPT_POOLER, false, 0},
    {"block", "detect, no, yes or checked", PQB_OPT_BLOCK, false, 0},
    {"savepoint_limit", "a number of savepoints", PQB_OPT_SAVEPOINT_LIMIT, false, 0},
    {"cancel_grace_ms", "milliseconds", PQB_OPT_CANCEL_GRACE_MS, false, 0},
};

static bool batch_everything = false;
static unsigned automatic_flags = 0;
static int batch_passes = 1;
static int pool_size = 0;
static bool batch_mode_is_given = false; /* by -M */

enum { LARGEST_POOL = 1000 };

/* The flags that the word merge or regroup stands for, or 0. */
static unsigned merging_flags(const char *word)
{
    if (pg_strcasecmp(word, "regroup") == 0)
        return PQB_MERGE | PQB_REGROUP;
    return pg_strcasecmp(word, "merge") == 0 ? PQB_MERGE : 0;
}

static void list_options(FILE *stream)
{
    for (size_t i = 0; i < lengthof(library_options); i++)
        fprintf(stream, "%-18s %s\n", library_options[i].name, library_options[i].values);
}

static BatchOption *find_option(const char *text, size_t length)
{
    char *name = pnstrdup(text, length);
    BatchOption *found = NULL;

    for (char *dash = name; (dash = strchr(dash, '-')) != NULL;)
        *dash = '_';
    for (size_t i = 0; i < lengthof(library_options); i++) {
        if (pg_strcasecmp(name, library_options[i].name) == 0)
            found = &library_options[i];
    }
    pg_free(name);
    return found;
}

/* The pooler's three values have the same numbers, and the library refuses it the fourth. */
static bool parse_word(const char *text, int64 *value)
{
    static const char *const words[] = {[PQB_BLOCK_DETECT] = "detect",
                                        [PQB_BLOCK_NO] = "no",
                                        [PQB_BLOCK_YES] = "yes",
                                        [PQB_BLOCK_CHECKED] = "checked"};

    for (size_t i = 0; i < lengthof(words); i++) {
        if (pg_strcasecmp(text, words[i]) == 0) {
            *value = (int64)i;
            return true;
        }
    }
    return false;
}

static bool parse_number(const char *text, bool is_size, int64 *value)
{
    char *unit;
    int64 factor = 1;

    errno = 0;
    *value = strtoll(text, &unit, 10);
    if (errno != 0 || unit == text)
        return false;
    unit += strspn(unit, " ");
    if (is_size && pg_strcasecmp(unit, "kB") == 0)
        factor = INT64CONST(1) << 10;
    else if (is_size && pg_strcasecmp(unit, "MB") == 0)
        factor = INT64CONST(1) << 20;
    else if (*unit != '\0')
        return false;
    return !pg_mul_s64_overflow(*value, factor, value);
}

/* The library knows the ranges. A malformed string gives a PGconn that has dialled nothing. */
static bool library_accepts(const BatchOption *option)
{
    PGconn *unconnected = PQconnectStart("=");
    pqb_conn *conn = pqb_attach(unconnected);
    const int status = pqb_set_option(conn, option->option, option->value);

    (void)pqb_detach(conn);
    PQfinish(unconnected);
    return status == PQB_OK;
}

static void parse_library_option(const char *setting)
{
    const size_t length = strcspn(setting, "=");
    BatchOption *option = find_option(setting, length);
    const char *text = setting + length + (setting[length] == '=');
    bool is_valid;

    if (pg_strcasecmp(setting, "list") == 0) {
        list_options(stdout);
        exit(0);
    }
    if (option == NULL) {
        pg_log_error("unknown batch option \"%.*s\"; the options are:", (int)length, setting);
        list_options(stderr);
        exit(1);
    }
    if (option->option == PQB_OPT_POOLER || option->option == PQB_OPT_BLOCK)
        is_valid = parse_word(text, &option->value);
    else
        is_valid = parse_number(text, option->option == PQB_OPT_SEND_BUFFER_MIN, &option->value);
    if (!is_valid || !library_accepts(option))
        pg_fatal("invalid value \"%s\" for batch option %s: expected %s", text, option->name,
                 option->values);
    option->is_given = true;
}

static void batch_parse_flag(int flag, const char *argument)
{
    if (flag == BATCH_OPTION_FLAG) {
        parse_library_option(argument);
        return;
    }
    batch_everything = true;
    if (flag == BATCH_PASSES_FLAG) {
        if (!option_parse_int(argument, "--batch-passes", 1, INT_MAX, &batch_passes))
            exit(1);
        return;
    }
    if (flag == BATCH_POOL_FLAG) {
        if (!option_parse_int(argument, "--pool", 1, LARGEST_POOL, &pool_size))
            exit(1);
        /* Only prepared statements share a transaction. */
        if (!batch_mode_is_given)
            querymode = QUERY_PREPARED;
        return;
    }
    automatic_flags = argument != NULL ? merging_flags(argument) : 0;
    if (argument != NULL && automatic_flags == 0)
        pg_fatal("invalid argument \"%s\" for --batch: expected \"merge\", \"regroup\" or none",
                 argument);
}

static void set_options(pqb_conn *conn)
{
    for (size_t i = 0; i < lengthof(library_options); i++) {
        if (library_options[i].is_given)
            (void)pqb_set_option(conn, library_options[i].option, library_options[i].value);
    }
}

static pqb_conn *attach_with_options(PGconn *pg)
{
    pqb_conn *conn = pqb_attach(pg);

    if (conn == NULL)
        pg_fatal("out of memory");
    set_options(conn);
    return conn;
}
