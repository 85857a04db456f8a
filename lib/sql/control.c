#include "sql/control.h"

static bool at_end(pqbi_reader reader)
{
    pqbi_reader_skip_semicolons(&reader);
    return reader.token.kind == PQBI_TOKEN_END;
}

/* A bad token may be a string that some servers accept. The others report a syntax error. */
static bool take_string(pqbi_reader *reader)
{
    if (reader->token.kind != PQBI_TOKEN_STRING && reader->token.kind != PQBI_TOKEN_BAD)
        return false;
    pqbi_reader_advance(reader);
    return true;
}

static bool take_escape_clause(pqbi_reader *reader)
{
    return !pqbi_reader_take(reader, "uescape") || take_string(reader);
}

static bool take_isolation_level(pqbi_reader *reader)
{
    if (pqbi_reader_take(reader, "read"))
        return pqbi_reader_take_either(reader, "committed", "uncommitted");
    if (pqbi_reader_take(reader, "repeatable"))
        return pqbi_reader_take(reader, "read");
    return pqbi_reader_take(reader, "serializable");
}

static bool take_mode(pqbi_reader *reader)
{
    if (pqbi_reader_take(reader, "isolation"))
        return pqbi_reader_take(reader, "level") && take_isolation_level(reader);
    if (pqbi_reader_take(reader, "read"))
        return pqbi_reader_take_either(reader, "only", "write");
    pqbi_reader_take(reader, "not");
    return pqbi_reader_take(reader, "deferrable");
}

static bool take_modes(pqbi_reader *reader)
{
    for (bool first = true; !at_end(*reader); first = false) {
        if (!first)
            pqbi_reader_take(reader, ",");
        if (!take_mode(reader))
            return false;
    }
    return true;
}

static bool take_chain(pqbi_reader *reader, pqbi_control *control)
{
    if (!pqbi_reader_take(reader, "and"))
        return true;
    if (!pqbi_reader_take(reader, "no"))
        control->what.traits = PQBI_SQL_AND_CHAIN;
    return pqbi_reader_take(reader, "chain");
}

static bool take_name(pqbi_reader *reader, pqbi_control *control)
{
    if (reader->token.kind != PQBI_TOKEN_WORD && reader->token.kind != PQBI_TOKEN_QUOTED_NAME)
        return false;
    control->savepoint = reader->token;
    pqbi_reader_advance(reader);
    return take_escape_clause(reader);
}

/* The keyword is optional, and is itself a valid name. */
static bool take_savepoint_and_name(pqbi_reader *reader, pqbi_control *control)
{
    pqbi_reader ahead = *reader;

    if (pqbi_reader_take(&ahead, "savepoint") && !at_end(ahead))
        *reader = ahead;
    return take_name(reader, control);
}

static bool take_rollback(pqbi_reader *reader, bool may_name_savepoint, pqbi_control *control)
{
    pqbi_reader_take_either(reader, "work", "transaction");
    if (may_name_savepoint && pqbi_reader_take(reader, "to")) {
        control->what.kind = PQBI_SQL_ROLLBACK_TO;
        return take_savepoint_and_name(reader, control);
    }
    control->what.kind = PQBI_SQL_ROLLBACK;
    return take_chain(reader, control);
}

static bool take_statement(pqbi_reader *reader, pqbi_control *control)
{
    if (pqbi_reader_take(reader, "begin")) {
        control->what.kind = PQBI_SQL_BEGIN;
        pqbi_reader_take_either(reader, "work", "transaction");
        return take_modes(reader);
    }
    if (pqbi_reader_take(reader, "start")) {
        control->what.kind = PQBI_SQL_BEGIN;
        return pqbi_reader_take(reader, "transaction") && take_modes(reader);
    }
    if (pqbi_reader_take_either(reader, "commit", "end")) {
        control->what.kind = PQBI_SQL_COMMIT;
        pqbi_reader_take_either(reader, "work", "transaction");
        return take_chain(reader, control);
    }
    if (pqbi_reader_take(reader, "rollback"))
        return take_rollback(reader, true, control);
    if (pqbi_reader_take(reader, "abort"))
        return take_rollback(reader, false, control);
    if (pqbi_reader_take(reader, "savepoint")) {
        control->what.kind = PQBI_SQL_SAVEPOINT;
        return take_name(reader, control);
    }
    if (pqbi_reader_take(reader, "release")) {
        control->what.kind = PQBI_SQL_RELEASE;
        return take_savepoint_and_name(reader, control);
    }
    control->what.kind = PQBI_SQL_PREPARE_TRANSACTION;
    return pqbi_reader_take(reader, "prepare") && pqbi_reader_take(reader, "transaction") &&
           take_string(reader) && take_escape_clause(reader);
}

bool pqbi_read_control(pqbi_reader reader, pqbi_control *control)
{
    *control = (pqbi_control){.savepoint = {PQBI_TOKEN_END, "", 0}};
    return take_statement(&reader, control) && at_end(reader);
}

bool pqbi_savepoint_name(const char *sql, pqbi_dialect dialect, char name[PQBI_NAME_SIZE])
{
    pqbi_control control;

    return pqbi_read_control(pqbi_reader_start(sql, dialect), &control) &&
           pqbi_token_name(control.savepoint, dialect, name);
}
