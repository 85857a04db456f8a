#include "merge/catalog.h"

#include "merge/array.h"
#include "merge/guard.h"
#include "merge/phrases.h"

/* Objects from this number on were made by users. */
#define FIRST_USER_OID "16384"

/* The pqbi_effect of the functions p that meet a condition, which follows, and their pins. */
#define EFFECT_WHERE                                                                               \
    "SELECT @concat(coalesce(@max(CASE"                                                            \
    " WHEN p.proretset OR (p.prokind <> 'f' AND p.oid >= " FIRST_USER_OID ") THEN 3"               \
    " WHEN p.provolatile = 'i' THEN 0"                                                             \
    " WHEN p.oid >= " FIRST_USER_OID " AND p.prolang NOT IN (12, 13) THEN 3"                       \
    " WHEN p.proname ~ '^(random|clock_timestamp|gen_random_uuid|uuidv[47]|uuid_generate_v[14])$'" \
    " THEN 1"                                                                                      \
    " WHEN p.oid >= " FIRST_USER_OID " THEN 3"                                                     \
    " WHEN p.proname = 'nextval' THEN 2"                                                           \
    " WHEN p.provolatile = 's' AND p.proname !~ '^(pg_|txid_|statement_timestamp)|_to_xml' THEN 0" \
    " ELSE 3 END), 0), @string_agg(@format(';(SELECT xmin FROM @pg_proc WHERE oid = %s) = %L',"    \
    " p.oid, p.xmin), '') FILTER (WHERE p.oid >= " FIRST_USER_OID ")) FROM @pg_proc p WHERE "

/* The numbers that follow a field's name in the text of a stored expression. */
#define NUMBERS_IN(tree, field)                                                                    \
    "ARRAY(SELECT m[1]::@oid FROM @regexp_matches(" tree ", ':" field " ([0-9]+)', 'g') m)"

#define EFFECT_OF(tree) "(" EFFECT_WHERE "p.oid = ANY (" NUMBERS_IN(tree, "(?:op)?funcid") "))"

#define WHERE_NAMED " WHERE c.oid = @to_regclass($1)"

#define TREE_ROOT(table) "coalesce(@pg_partition_root(" table ")::@oid, " table ")"
#define ANY_CONSTRAINT(condition)                                                                  \
    "EXISTS (SELECT FROM @pg_constraint k WHERE k.oid = ANY (triggered.constraints) "              \
    "AND " condition ")"

/* After the fingerprint, the rest of pqbi_table_field. $2 to $4: see list_names. */
static const char *const table_question[] = {
    ", @quote_literal($1)"
    ", (SELECT @string_agg(@format('%L::@regclass', m), ',') FROM @unnest(r.members) m)"
    ", @cardinality(r.members)"
    ", NOT EXISTS (SELECT FROM @pg_class m WHERE m.oid = ANY (r.members)"
    " AND m.relkind NOT IN ('r', 'p', 'm'))"
    ", c.relkind = 'p', c.relhassubclass AND c.relkind <> 'p', c.relrowsecurity, c.relhasrules"
    ", c.relchecks > 0, c.relhastriggers, coalesce(triggered.events, 0)",
    ", " ANY_CONSTRAINT(
        "k.contype = 'f' AND " TREE_ROOT("k.conrelid") " = " TREE_ROOT("k.confrelid")),
    ", " ANY_CONSTRAINT("k.confrelid = ANY (r.members)"),
    ", " ANY_CONSTRAINT("k.confrelid = ANY (r.members) AND k.confdeltype NOT IN ('a', 'r')"),
    ", " ANY_CONSTRAINT("k.condeferrable AND k.contype <> 'f'"),
    ", " ANY_CONSTRAINT("k.condeferrable AND k.contype = 'f'"),
    ", EXISTS (SELECT FROM @pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> '')"
    " OR EXISTS (SELECT FROM @pg_index i WHERE i.indrelid = c.oid"
    " AND coalesce(i.indexprs, i.indpred) IS NOT NULL)",
    ", " EFFECT_OF("(SELECT @string_agg(k.conbin::@text, ' ') FROM @pg_constraint k"
                   " WHERE k.conrelid = ANY (r.members))"),
    ", (" EFFECT_WHERE "p.proname = ANY ($2::@name[] || ARRAY(SELECT @unnest($3::@name[])"
    " EXCEPT SELECT a.attname FROM @pg_attribute a WHERE a.attrelid = c.oid))"
    " OR p.oid = ANY (ARRAY(SELECT o.oprcode::@oid FROM @pg_operator o"
    " WHERE o.oid >= " FIRST_USER_OID " AND o.oprname = ANY ($4::@name[]))))"
    ", @pg_client_encoding() = @getdatabaseencoding(), @current_setting('array_nulls')::@bool"
    ", NOT " FRESH_SNAPSHOTS " AND " MAY_HIDE_TRIGGERS,
    FROM_TABLE WITH_ATTRIBUTES
    ", LATERAL (SELECT @array_agg(g.tgconstraint) FILTER (WHERE g.tgisinternal),"
    " @bit_or(g.tgtype) FILTER (WHERE g.tgenabled <> 'D'"
    " AND NOT (g.tgisinternal AND g.tgfoid < " FIRST_USER_OID " AND g.tgconstraint <> 0))"
    " FROM @pg_trigger g WHERE g.tgrelid = ANY (r.members))"
    " triggered (constraints, events)" WHERE_NAMED,
    NULL};

/* pqbi_column_field. $2 is the constraint of ON CONFLICT ON CONSTRAINT. */
static const char *const columns_question[] = {
    "SELECT a.attname, a.atttypid, CASE WHEN a.attidentity <> '' THEN '2' ELSE ",
    EFFECT_OF("coalesce((SELECT d.adbin::@text FROM @pg_attrdef d"
              " WHERE d.adrelid = c.oid AND d.adnum = a.attnum),"
              " (SELECT t.typdefaultbin::@text FROM @pg_type t WHERE t.oid = a.atttypid))"),
    " END, a.attgenerated <> ''"
    ", (SELECT l.collisdeterministic FROM @pg_collation l WHERE l.oid = a.attcollation)"
    " IS NOT FALSE"
    /* A partition numbers its columns by itself. */
    ", EXISTS (SELECT FROM @pg_index i WHERE i.indrelid = ANY (r.members)"
    " AND (i.indisunique OR i.indisexclusion) AND (SELECT b.attnum = ANY (i.indkey)"
    " OR @concat(i.indexprs, i.indpred) ~ @concat(':varattno (0|', b.attnum, ') ')"
    " FROM @pg_attribute b WHERE b.attrelid = i.indrelid AND b.attname = a.attname))"
    ", EXISTS (SELECT FROM @pg_constraint k WHERE k.conrelid = c.oid AND k.contype <> 'n'"
    " AND (a.attnum = ANY (k.conkey) OR 0 = ANY (k.conkey)))"
    ", EXISTS (SELECT FROM @pg_constraint k WHERE k.conrelid = c.oid AND k.conname = $2::@name"
    " AND a.attnum = ANY (k.conkey))"
    ", a.atttypmod = -1 AND a.attidentity = '' AND @has_column_privilege(c.oid, a.attnum, 'SELECT')"
    " AND a.attcollation = (SELECT t.typcollation FROM @pg_type t WHERE t.oid = a.atttypid)"
    ", EXISTS (SELECT FROM @pg_index i WHERE i.indrelid = c.oid AND i.indisvalid"
    " AND i.indpred IS NULL AND i.indkey[0] = a.attnum AND i.indcollation[0] = a.attcollation"
    " AND (SELECT x.relam FROM @pg_class x WHERE x.oid = i.indexrelid) IN (403, 405))"
    ", (SELECT coalesce(@bit_or(1::@int8 << n::@int4), 0) FROM (SELECT i.indkey, i.indnkeyatts,"
    " @row_number() OVER (ORDER BY i.indexrelid) n FROM @pg_index i WHERE i.indrelid = c.oid"
    " AND i.indisunique AND i.indisvalid AND coalesce(i.indexprs, i.indpred) IS NULL) i"
    " WHERE n < 63 AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))",
    FROM_TABLE ", @pg_attribute a" WHERE_NAMED
               " AND a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum",
    NULL};

#define DOMAIN_CHECKS                                                                              \
    "(SELECT @string_agg(k.conbin::@text, ' ') FROM @pg_constraint k WHERE k.contypid = t.oid)"

/*
 * pqbi_type_field, for the types of the columns, of their defaults and checks, of the names $2 and
 * of the numbers $3; all that those are made of; the commonest others; and their arrays.
 */
static const char *const types_question[] = {
    "WITH RECURSIVE used (type) AS ((SELECT @unnest($3::@oid[]"
    " || ARRAY(SELECT t.oid FROM @pg_type t WHERE t.typname = ANY ($2::@name[]))"
    " || ARRAY(SELECT a.atttypid FROM @pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0)"
    " || ",
    NUMBERS_IN("@concat((SELECT @string_agg(d.adbin::@text, ' ') FROM @pg_attrdef d"
               " WHERE d.adrelid = c.oid), (SELECT @string_agg(k.conbin::@text, ' ')"
               " FROM @pg_constraint k WHERE k.conrelid = ANY (r.members)))",
               "resulttype"),
    ")" FROM_TABLE WHERE_NAMED
    /* The limit lowers the estimated cost, which could otherwise have the query compiled. */
    " LIMIT (SELECT 2147483647)) UNION SELECT @unnest((SELECT @array_agg(part) FROM (SELECT "
    "@unnest("
    "ARRAY[t.typbasetype, t.typelem]"
    " || ARRAY(SELECT a.atttypid FROM @pg_attribute a WHERE a.attrelid = t.typrelid)"
    " || ARRAY(SELECT g.rngsubtype FROM @pg_range g WHERE t.oid IN (g.rngtypid, g.rngmultitypid))"
    " || ",
    NUMBERS_IN("@concat(t.typdefaultbin, " DOMAIN_CHECKS ")", "resulttype"),
    ") FROM @pg_type t WHERE t.oid = ANY (ARRAY[used.type])) parts (part)))"
    " FROM (SELECT type FROM used WHERE type IS NOT NULL) used)"
    ", listed (types) AS MATERIALIZED (SELECT ARRAY(SELECT type FROM used)"
    " || '{16,17,20,21,23,25,700,701,1043,1082,1114,1184,1186,1700,2950,3802}'::@oid[])"
    " SELECT t.oid, t.typarray, t.typbasetype, t.typelem"
    ", CASE WHEN t.typinput = '@array_in'::@regproc THEN 'A' ELSE t.typtype END, t.typdelim"
    ", @format('%s.%I', t.typnamespace::@regnamespace, t.typname), ",
    EFFECT_OF(DOMAIN_CHECKS),
    " || CASE t.typtype WHEN 'd' THEN @format(';(SELECT xmin FROM @pg_type WHERE oid = %1$s) = %2$L"
    ";(SELECT coalesce(@sum(oid::@int8), 0) FROM @pg_constraint WHERE contypid = %1$s) = %3$s',"
    " t.oid, t.xmin, (SELECT coalesce(@sum(oid::@int8), 0) FROM @pg_constraint"
    " WHERE contypid = t.oid)) ELSE '' END"
    ", (" EFFECT_WHERE "p.oid = ANY (ARRAY(SELECT s.castfunc FROM @pg_cast s, listed"
    " WHERE s.oid >= " FIRST_USER_OID " AND (s.castsource < " FIRST_USER_OID
    " OR s.castsource = ANY (types))"
    " AND (s.casttarget < " FIRST_USER_OID " OR s.casttarget = ANY (types)))))"
    " FROM @pg_type t WHERE t.oid = ANY ((SELECT types || ARRAY(SELECT e.typarray FROM @pg_type e"
    " WHERE e.oid = ANY (types)) FROM listed)::@oid[])",
    NULL};

static void add_parts(pqbi_buffer *sql, const char *const *parts)
{
    for (; *parts != NULL; parts++)
        pqbi_add_phrase(sql, *parts);
}

/* ---- The questions' values ---- */

static void add_table_name(pqbi_buffer *out, const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->table.first; at != shape->table.end; at++)
        pqbi_buffer_append(out, at->text, at->length);
}

typedef enum { ALL_NAMES, CALLED_NAMES, FIELD_NAMES, OPERATORS } name_kind;

static bool is_listed(const pqbi_shape *shape, const pqbi_token *at, name_kind kind)
{
    if (at >= shape->target.first && at < shape->target.end)
        return false;
    switch (kind) {
    case ALL_NAMES:
        return pqbi_token_is_name(at);
    case CALLED_NAMES:
        return pqbi_token_is_name(at) && pqbi_token_is(at[1], "(");
    case FIELD_NAMES: /* t.f is another way to write f(t) */
        return pqbi_token_is_name(at) && pqbi_token_is(at[-1], ".");
    case OPERATORS:
        return at->kind == PQBI_TOKEN_OPERATOR;
    }
    return false;
}

/* Writes the statement's names of one kind as a binary array. */
static void list_names(pqbi_buffer *out, const pqbi_shape *shape, name_kind kind)
{
    /* Keywords such as IN, BETWEEN and LIKE stand for these. */
    static const char *const implied[] = {
        "=", "<>", "<", ">", "<=", ">=", "~~", "!~~", "~~*", "!~~*", "~", "!~"};
    const size_t implied_count = kind == OPERATORS ? sizeof implied / sizeof *implied : 0;
    const pqbi_element element = {.type = PQBI_OID_TEXT};
    size_t count = implied_count;

    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        count += is_listed(shape, at, kind);
    pqbi_array_start(out, element.type, count);
    for (size_t i = 0; i < implied_count; i++)
        pqbi_array_add_binary(out, &element,
                              (pqbi_param){.bytes = implied[i], .length = strlen(implied[i])});

    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++) {
        char name[PQBI_NAME_SIZE];
        pqbi_param value = {.bytes = at->text, .length = at->length};
        if (!is_listed(shape, at, kind))
            continue;
        if (pqbi_token_name(*at, shape->dialect, name))
            value = (pqbi_param){.bytes = name, .length = strlen(name)};
        pqbi_array_add_binary(out, &element, value);
    }
}

static void list_types(pqbi_buffer *out, const Oid *types, size_t count)
{
    pqbi_array_start(out, PQBI_OID_INT8, count);
    for (size_t i = 0; i < count; i++)
        pqbi_array_add_integer(out, sizeof(int64_t), types[i]);
}

static void add_constraint_name(pqbi_buffer *out, const pqbi_shape *shape)
{
    char name[PQBI_NAME_SIZE];
    const bool named = !pqbi_span_is_empty(shape->arbiter_constraint) &&
                       pqbi_token_name(*shape->arbiter_constraint.first, shape->dialect, name);
    pqbi_buffer_text(out, named ? name : "");
}

bool pqbi_write_question(pqbi_question_space *space, pqbi_question question,
                         const pqbi_shape *shape, const Oid *types, size_t type_count,
                         pqbi_request *request)
{
    static const int formats[PQBI_QUESTION_VALUES] = {1, 1, 1, 1};
    static const Oid table_types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT_ARRAY, PQBI_OID_TEXT_ARRAY,
                                      PQBI_OID_TEXT_ARRAY};
    static const Oid columns_types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT};
    static const Oid types_types[] = {PQBI_OID_TEXT, PQBI_OID_TEXT_ARRAY, PQBI_OID_INT8_ARRAY};
    pqbi_buffer *const texts = space->texts;

    pqbi_question_space_free(space);
    add_table_name(&texts[0], shape);
    if (question == PQBI_ASK_TABLE) {
        pqbi_add_phrase(&space->sql, "SELECT ");
        pqbi_write_fingerprint(&space->sql, shape);
        add_parts(&space->sql, table_question);
        list_names(&texts[1], shape, CALLED_NAMES);
        list_names(&texts[2], shape, FIELD_NAMES);
        list_names(&texts[3], shape, OPERATORS);
        *request = (pqbi_request){.count = 4, .types = table_types};
    } else if (question == PQBI_ASK_COLUMNS) {
        add_parts(&space->sql, columns_question);
        add_constraint_name(&texts[1], shape);
        *request = (pqbi_request){.count = 2, .types = columns_types};
    } else {
        add_parts(&space->sql, types_question);
        list_names(&texts[1], shape, ALL_NAMES);
        list_types(&texts[2], types, type_count);
        *request = (pqbi_request){.count = 3, .types = types_types};
    }

    bool failed = space->sql.failed;
    for (size_t i = 0; i < PQBI_QUESTION_VALUES; i++) {
        space->values[i] = texts[i].bytes;
        space->lengths[i] = (int)texts[i].length;
        failed |= texts[i].failed;
    }
    request->sql = space->sql.bytes;
    request->values = space->values;
    request->lengths = space->lengths;
    request->formats = formats;
    return !failed;
}

void pqbi_question_space_free(pqbi_question_space *space)
{
    pqbi_buffer_free(&space->sql);
    for (size_t i = 0; i < PQBI_QUESTION_VALUES; i++)
        pqbi_buffer_free(&space->texts[i]);
}
