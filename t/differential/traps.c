/*
 * Casts and operators that mean something else than usual, and namesakes of what pg_catalog holds.
 * They are immutable, so they do not forbid merging by themselves. The statements may use them, and
 * must then do so on both sides; the library's own SQL must not.
 */
#include "generate.h"

static const struct {
    const char *sign, *left, *right, *type, *result;
} operators[] = {
    {"%", "int", "int", "int", "0"},
    {"+", "int", "int", "int", "a + b + 1"},
    {"+", "smallint", "int", "int", "a + b + 1"},
    {"=", "int", "int", "boolean", "a / 2 = b / 2"},
    {"=", "varchar", "varchar", "boolean", "left(a, 3) = left(b, 3)"},
    {"=", "oid", "oid", "boolean", "false"},
    {"=", "\"char\"", "\"char\"", "boolean", "false"},
    {"<>", "text", "text", "boolean", "false"},
    {">", "bigint", "int", "boolean", "false"},
    {"~~", "text", "text", "boolean", "true"},
};

static const struct {
    const char *from, *to, *result;
} casts[] = {
    {"text", "int", "0"},      {"text", "bigint", "0"},    {"text", "oid", "0"},
    {"int", "text", "0"},      {"xid", "text", "0"},       {"text", "int[]", "{7}"},
    {"text", "text[]", "{x}"}, {"text[]", "name[]", "{}"},
};

static const char namesakes[] =
    "CREATE TABLE hostile.pg_class (); CREATE TABLE hostile.pg_trigger (); CREATE TABLE "
    "hostile.int4 ();"
    "CREATE FUNCTION hostile.unnest(int[]) RETURNS int IMMUTABLE RETURN 0;"
    "CREATE FUNCTION hostile.current_setting(text) RETURNS text IMMUTABLE RETURN '0';";

const char *make_traps(world *w)
{
    const char *sql = namesakes;

    if (!w->hostile)
        return "";
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (chance(&w->dice, 50))
            sql = test_format("%s\nCREATE FUNCTION hostile.operator_%zu(a %s, b %s) RETURNS %s "
                              "IMMUTABLE RETURN %s;"
                              "CREATE OPERATOR hostile.%s (FUNCTION = hostile.operator_%zu, "
                              "LEFTARG = %s, RIGHTARG = %s);",
                              sql, i, operators[i].left, operators[i].right, operators[i].type,
                              operators[i].result, operators[i].sign, i, operators[i].left,
                              operators[i].right);
    }
    for (size_t i = 0; i < COUNT_OF(casts); i++) {
        if (chance(&w->dice, 50))
            sql = test_format(
                "%s\nCREATE FUNCTION hostile.cast_%zu(%s) RETURNS %s IMMUTABLE RETURN '%s'::%s;"
                "CREATE CAST (%s AS %s) WITH FUNCTION hostile.cast_%zu;",
                sql, i, casts[i].from, casts[i].to, casts[i].result, casts[i].to, casts[i].from,
                casts[i].to, i);
    }
    return sql;
}
