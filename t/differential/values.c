/* Column types, and values for them: common, odd and bad, in text and in binary. */
#include "generate.h"

#include <string.h>

enum {
    INT8 = 20,
    INT2 = 21,
    INT4 = 23,
    TEXT = 25,
    FLOAT8 = 701,
    INT8_ARRAY = 1016,
    VARCHAR = 1043,
    TIMESTAMP = 1114,
    TIMESTAMPTZ = 1184,
    NUMERIC = 1700
};

/* clang-format off */
static const value_type key_types[] = {
    {"int", INT8, {"#", " +0#"}, {"-2147483648", "0"}, "1.5", NULL},
    {"int", NUMERIC, {"#", "#"}, {"2147483647"}, "", NULL},
    {"bigint", INT4, {"#", "# "}, {"-1"}, "x", NULL},
    {"text", VARCHAR, {"k#", "k#"}, {"", "NULL", " a\"b\\c, {d} ", "~", "~\"~\\'\n"}, "\xFF", NULL},
    {"text COLLATE caseless", TEXT, {"k#", "K#"}, {"", "null", "NULL"}, NULL, NULL},
    {"varchar(5)", TEXT, {"k#", "k#  "}, {"", "~~~~~", "\\"}, NULL, "k#long"},
    {"char(6)", TEXT, {"k#", "k# "}, {"", " "}, NULL, "k#long"},
    {"numeric", FLOAT8, {"#.0", "#.00"}, {"NaN", "1e-20", "-0"}, "1,5", NULL},
    {"numeric(6,1)", NUMERIC, {"#.5", "#.54"}, {"NaN", "0.05"}, "x", "#000"},
    {"float8", NUMERIC, {"#.25", "#25e-2"}, {"NaN", "-0", "0", "0.1"}, "x", NULL},
    {"uuid", 0, {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd38#", "{A0EEBC999C0B4EF8BB6D6BB9BD38#}"}, {NULL},
     "a0ee", NULL},
    {"date", TIMESTAMP, {"#-02-03", "02/03/#"}, {"infinity", "0044-03-15 BC"}, "#-13-32", NULL},
    {"timestamptz", TIMESTAMP, {"#-01-02 03:00:00.000000+00", "#-01-02 05:00+02"},
     {"-infinity", "epoch", "2020-03-08 02:30"}, "soon", NULL},
    {"timestamp(0)", TIMESTAMPTZ, {"#-01-02 03:00", "#-01-02 03:00:00.3"}, {"epoch"}, "x", NULL},
    {"interval", 0, {"# years 1 day", "# years 24 hours"}, {"-1 2:03:04", "0"}, "x", NULL},
    {"bytea", 0, {"k#\\000", "k#\\000"}, {"", "\\x5c22", "\\\\"}, "\\x0", NULL},
    {"jsonb", 0, {"{\"a\": #}", "{\"a\":#.0}"}, {"null", "\"~\\\\\"", "[]"}, "{", NULL},
    {"positive", INT2, {"#", "0#"}, {"1"}, "x", "-#"},
    {"code", TEXT, {"k#", "k#"}, {"", "NULL"}, NULL, "k#long"},
    {"int[]", INT8_ARRAY, {"{#,1}", "{ #, 1 }"}, {"{}", "{{1,2},{3,4}}", "[0:1]={1,NULL}"}, "{",
     NULL},
};

static const value_type other_types[] = {
    {"bool", 0, {"t", "off"}, {"yes"}, "maybe", NULL},
    {"real", FLOAT8, {"#.1", "#e-7"}, {"NaN", "-Infinity", "-0"}, "1e400", NULL},
    {"mood", 0, {"sad", "fine"}, {"NULL", "a \"b\", {c}"}, "glad", NULL},
    {"mood[]", 0, {"{sad}", "{fine,sad}"}, {"{\"NULL\"}", "{}"}, "{glad}", NULL},
    {"text[]", 0, {"{\"a \\\"b\\\\\",NULL,\"#\"}", "{#}"},
     {"{}", "{NULL,\"NULL\"}", "{\"\\\\\",~}"}, "a", NULL},
    {"varchar(4)[]", 0, {"{#}", "{#,b}"}, {"{}"}, "a", "{#long}"},
    {"numbers", 0, {"{#}", "{1,#}"}, {"{}"}, "{x}", "{1,2,3,#}"},
    {"positive[]", 0, {"{#}", "{1,#}"}, {"{}"}, "{-1}", NULL},
    {"pair", 0, {"(#,a)", "(#,\"b c\")"}, {"(,)", "(1,\"\")", "(1,~)"}, "(1)", NULL},
    {"json", 0, {"{\"a\":  #}", "[#]"}, {"null", " \"\\\"\" "}, "{", NULL},
    {"box", 0, {"(#,1),(0,0)", "0,0,#,1"}, {NULL}, "(1)", NULL},
    {"bit(3)", 0, {"101", "b010"}, {NULL}, "2", "1010"},
    {"int4range", 0, {"[1,#)", "(0,#]"}, {"empty", "(,)"}, "[2,1]", NULL},
    {"inet", 0, {"192.0.2.1", "2001:db8::#"}, {"192.0.2.1/24"}, "x", NULL},
    {"\"char\"", 0, {"a", "\\"}, {"", "\""}, NULL, NULL},
    {"name", TEXT, {"n#", "N#"}, {"", "################~"}, NULL, NULL},
    {"money", NUMERIC, {"#.25", "#"}, {"-0.01"}, "x", NULL},
};

static const value_type counter_type = {"int", INT8, {"#", "#"}, {NULL}, "3000000000", "-5000"};
/* clang-format on */

const value_type *pick_key_type(dice *d, bool ordinary)
{
    const value_type *type = &PICK(d, key_types);

    /* UPDATE and DELETE by these keys are not merged. */
    const bool unusual = strchr(type->name, '[') || strstr(type->name, "caseless") ||
                         strcmp(type->name, "code") == 0;
    return chance(d, 20) || (ordinary && unusual) ? &key_types[0] : type;
}

const value_type *pick_column_type(dice *d)
{
    return chance(d, 55) ? &PICK(d, key_types) : &PICK(d, other_types);
}

const value_type *type_named(const char *name)
{
    for (size_t n = 0;; n++) {
        CHECK(n < COUNT_OF(key_types) + COUNT_OF(other_types));
        const value_type *type =
            n < COUNT_OF(key_types) ? &key_types[n] : &other_types[n - COUNT_OF(key_types)];
        if (strcmp(type->name, name) == 0)
            return type;
    }
}

static const char *spell(const world *w, const char *sample, int number)
{
    const char *done = "";

    for (const char *mark; (mark = strpbrk(sample, "#~")); sample = mark + 1)
        done = test_format("%s%.*s%s", done, (int)(mark - sample), sample,
                           *mark == '#' ? test_format("%d", number) : w->wide_character);
    return test_format("%s%s", done, sample);
}

/* What the values of one statement share. */
typedef struct {
    world *w;
    table *on;
    temper mood;
    int key;
} draw;

static int old_key(const draw *from)
{
    dice *d = &from->w->dice;
    const int keys = from->on->next_key - FIRST_KEY + 1;

    if (chance(d, from->mood.repeats))
        return FIRST_KEY + (keys > 4 ? keys - 2 - roll(d, 3) : 0);
    return FIRST_KEY + roll(d, (size_t)keys);
}

static int new_key(const draw *from)
{
    if (chance(&from->w->dice, from->mood.repeats))
        return from->on->next_key - 1;
    return from->on->next_key++;
}

static const value_type *type_of_slot(const draw *from, char slot)
{
    if (strchr("kKUu", slot))
        return from->w->key_type;
    if (slot == 'c' || slot == 'd')
        return slot == 'c' ? from->on->c_type : from->on->d_type;
    return &counter_type;
}

/* NULL is SQL's NULL. */
static const char *bad_value(const draw *from, char slot)
{
    dice *d = &from->w->dice;
    const value_type *type = type_of_slot(from, slot);
    const char *sample = from->w->generic_plans && chance(d, 50) ? type->unfit : type->unreadable;

    if (slot == 'o')
        return "99";
    if (slot == 'u')
        return spell(from->w, type->spellings[0], from->key + 1);
    return sample && chance(d, 80) ? spell(from->w, sample, from->key) : NULL;
}

static const char *value_of_type(const draw *from, const value_type *type, int number, int odd)
{
    dice *d = &from->w->dice;
    const int respelt = type == from->w->key_type ? from->mood.respelt : 30;
    const char *sample = chance(d, odd) ? PICK(d, type->odd) : NULL;

    return spell(from->w, sample ? sample : type->spellings[chance(d, respelt)], number);
}

/* The letters are explained with the statements that use them, in shapes.c. */
static const char *good_value(draw *from, char slot)
{
    dice *d = &from->w->dice;
    const value_type *type = type_of_slot(from, slot);

    switch (slot) {
    case 'k':
    case 'K':
    case 'U':
        from->key = slot == 'k' || (slot == 'U' && chance(d, 40)) ? old_key(from) : new_key(from);
        return value_of_type(from, type, from->key, from->mood.repeats / 4);
    case 'u':
        if (chance(d, 70) && strcmp(type->name, "code") != 0)
            return NULL;
        return value_of_type(from, type, from->key - roll(d, 2), 0);
    case 'c':
    case 'd':
        if (chance(d, 8) && strcmp(type->name, "code") != 0)
            return NULL;
        return value_of_type(from, type, chance(d, 80) ? from->key : old_key(from), 15);
    case 'p':
        return test_format("%d", chance(d, 90) ? from->key % 2 : 2);
    case 'g':
        return test_format("%d", from->w->next_tag++);
    default:
        return test_format("%d", roll(d, 10));
    }
}

/* Leaves a value that the server cannot read as it is. */
static void make_binary(const draw *from, const value_type *type, statement *out, int n)
{
    const char *sql = out->types[n] ? "SELECT $1" : test_format("SELECT $1::%s", type->name);
    PGresult *result =
        PQexecParams(from->w->converter, sql, 1, &out->types[n], &out->values[n], NULL, NULL, 1);

    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        const size_t length = (size_t)PQgetlength(result, 0, 0);
        out->values[n] = memcpy(test_alloc(length + 1), PQgetvalue(result, 0, 0), length);
        out->lengths[n] = (int)length;
        out->formats[n] = 1;
    }
    PQclear(result);
}

static void fill(draw *from, const char *slots, statement *out)
{
    dice *d = &from->w->dice;

    out->count = (int)strlen(slots);
    const int bad = out->count > 0 && chance(d, from->mood.faults) ? roll(d, strlen(slots)) : -1;
    for (int n = 0; n < out->count; n++) {
        out->values[n] = good_value(from, slots[n]);
        if (n == bad && slots[n] != 'g')
            out->values[n] = bad_value(from, slots[n]);
    }
}

void fill_values(world *w, const shape *form, temper mood, statement *out)
{
    draw from = {w, form->on, mood, FIRST_KEY};

    out->sql = form->text.sql;
    fill(&from, form->text.slots, out);
    for (int n = 0; n < out->count; n++) {
        const value_type *type = type_of_slot(&from, form->text.slots[n]);

        /* A counter that is too large for its column would be unfit, not unreadable. */
        if (form->typed && (type != &counter_type || w->generic_plans))
            out->types[n] = type->explicit_type;
        if (form->sized && type == &counter_type && (w->generic_plans || w->ordinary))
            out->types[n] = PICK(&w->dice, ((const Oid[]){20, 21, 23}));
        if (form->sized && !out->values[n])
            out->types[n] = 0;
        /* A counter's column may have another width, and then refuses an untyped binary value. */
        if (!out->values[n] || (w->ordinary && type == &counter_type && !out->types[n]) ||
            !chance(&w->dice, mood.binary))
            continue;
        make_binary(&from, type, out, n);
        if (out->lengths[n] > 0 && strcmp(type->name, "int") == 0 && chance(&w->dice, mood.faults))
            out->lengths[n]--;
    }
}

const char *copy_line(world *w, table *on, temper mood)
{
    draw from = {w, on, mood, FIRST_KEY};
    statement row = {0};
    const char *line = "";

    fill(&from, "Kpgncd", &row);
    for (int n = 0; n < row.count; n++) {
        const char *value = row.values[n];
        const char *after = n + 1 < row.count ? "," : "\n";
        line =
            value ? test_format("%s`%s`%s", line, value, after) : test_format("%s%s", line, after);
    }
    return line;
}
