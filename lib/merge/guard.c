#include "merge/guard.h"

#include "merge/phrases.h"

/* Each catalog that the guard reads costs as much as several statements, even if it has no rows. */
enum { READ_TRIGGERS = 1, READ_CHECKS = 2, READ_PARTITIONS = 4 };

/* The value does not depend on what is read, as long as the table has none of the rest. */
static void add_fingerprint(pqbi_buffer *sql, const pqbi_shape *shape, unsigned reads)
{
    const char *const members = reads & READ_PARTITIONS ? " = ANY (r.members))" : " = c.oid)";

    pqbi_add_phrase(sql, "@concat_ws('/', c.oid, c.relkind, c.relhasrules, c.relrowsecurity,"
                         " c.relhassubclass, attributes.versions, @current_setting('array_nulls')");
    if (shape->verb == PQBI_VERB_SELECT) {
        pqbi_add_phrase(sql, ")");
        return;
    }
    pqbi_add_phrase(sql, reads & READ_TRIGGERS
                             ? ", (SELECT @sum(xmin::@text::@int8) FROM @pg_trigger WHERE tgrelid"
                             : ", nullif(c.relhastriggers, false");
    pqbi_add_phrase(sql, reads & READ_TRIGGERS ? members : ")");
    pqbi_add_phrase(sql, reads & READ_CHECKS ? ", (SELECT @sum(oid::@int8) FROM @pg_constraint"
                                               " WHERE contype = 'c' AND conrelid"
                                             : ", nullif(c.relchecks, 0");
    pqbi_add_phrase(sql, reads & READ_CHECKS ? members : ")");
    /* An insert that changes no row takes its rows in turn, whatever the indexes. */
    if (shape->verb != PQBI_VERB_INSERT || shape->conflict == PQBI_CONFLICT_UPDATES) {
        pqbi_add_phrase(sql, ", (SELECT @sum(indexrelid::@int8) FROM @pg_index WHERE indrelid");
        pqbi_add_phrase(sql, members);
    }
    pqbi_add_phrase(sql, reads & READ_PARTITIONS
                             ? ", (SELECT @sum(m::@int8) FROM @unnest(r.members) m))"
                             : ", c.oid)");
}

void pqbi_write_fingerprint(pqbi_buffer *sql, const pqbi_shape *shape)
{
    add_fingerprint(sql, shape, READ_TRIGGERS | READ_CHECKS | READ_PARTITIONS);
}

static unsigned what_to_read(const pqbi_facts *facts)
{
    if (pqbi_table_flag(facts, PQBI_TABLE_IS_PARTITIONED))
        return READ_TRIGGERS | READ_CHECKS | READ_PARTITIONS;
    return (pqbi_table_flag(facts, PQBI_TABLE_MAY_HAVE_TRIGGERS) ? READ_TRIGGERS : 0U) |
           (pqbi_table_flag(facts, PQBI_TABLE_HAS_CHECKS) ? READ_CHECKS : 0U);
}

/* Adds the pins in one field of an answer, each only once. */
static void add_pins(pqbi_buffer *sql, const PGresult *answer, int field)
{
    for (int row = 0; row < PQntuples(answer); row++) {
        const char *pin = strchr(PQgetvalue(answer, row, field), ';');
        for (; pin != NULL && !sql->failed; pin = strchr(pin, ';')) {
            const size_t length = strcspn(++pin, ";");
            if (memmem(sql->bytes, sql->length, pin, length) == NULL)
                pqbi_buffer_format(sql, " OR (%.*s) IS NOT TRUE", (int)length, pin);
        }
    }
}

void pqbi_write_guard(pqbi_buffer *sql, const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;
    const PGresult *const table = facts->answers[PQBI_ASK_TABLE];
    const bool writes = shape->verb != PQBI_VERB_SELECT;
    const bool tree = writes && pqbi_table_flag(facts, PQBI_TABLE_IS_PARTITIONED);

    /* SQL cannot raise an error, but a failed cast shows its text. */
    pqbi_add_phrase(sql, "SELECT coalesce((SELECT CASE WHEN ");
    add_fingerprint(sql, shape, what_to_read(facts));
    pqbi_buffer_format(sql, " <> '%s'", PQgetvalue(table, 0, PQBI_TABLE_FINGERPRINT));
    add_pins(sql, table, PQBI_TABLE_STATEMENT_EFFECT);
    if (writes) {
        add_pins(sql, table, PQBI_TABLE_CHECK_EFFECT);
        add_pins(sql, facts->answers[PQBI_ASK_COLUMNS], PQBI_COLUMN_DEFAULT_EFFECT);
        add_pins(sql, facts->answers[PQBI_ASK_TYPES], PQBI_TYPE_CHECK_EFFECT);
        add_pins(sql, facts->answers[PQBI_ASK_TYPES], PQBI_TYPE_CAST_EFFECT);
    }
    pqbi_add_phrase(sql, " THEN NULL WHEN " FRESH_SNAPSHOTS
                         " THEN '0' WHEN c.xmax = '0' AND attributes.current");
    if (writes)
        pqbi_add_phrase(sql, " AND NOT " MAY_HIDE_TRIGGERS);
    /* The parser reads 'now', and parses again when a table that a constant names changes. */
    pqbi_add_phrase(sql, " THEN '0' WHEN 'now'::@timestamptz <> @now() AND ARRAY[");
    pqbi_buffer_text(sql, PQgetvalue(table, 0, PQBI_TABLE_MEMBERS));
    pqbi_add_phrase(sql, "] IS NOT NULL THEN '1' ELSE '" PQBI_SNAPSHOT_TOO_OLD "' END");
    pqbi_add_phrase(sql, tree ? FROM_TABLE : " FROM @pg_class c");
    pqbi_add_phrase(sql, WITH_ATTRIBUTES " WHERE c.oid = (SELECT @to_regclass(");
    pqbi_buffer_text(sql, PQgetvalue(table, 0, PQBI_TABLE_NAME_LITERAL));
    pqbi_add_phrase(sql, "))), '" PQBI_TABLE_CHANGED "')::@int4 AS \"" PQBI_GUARD_COLUMN "\"");
}
