#include "table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TITLE_ROWS = 20 };
enum { NAME, QUOTED_NAME, CATEGORY, IS_KEY, QUOTED_TABLE, HAS_DATE, HAS_ROW };

/* A column's parts are its type, and all that domains, arrays, ranges and rows make that of. */
static const char columns_sql[] =
    "SELECT attname, quote_ident(attname), typcategory, "
    "coalesce(attname = ANY (regexp_split_to_array($2, ' *, *')), attnum = ANY (conkey)), "
    "attrelid::regclass, has_date, has_row "
    "FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid "
    "LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p', LATERAL ("
    "  WITH RECURSIVE part (id) AS ("
    "    SELECT a.atttypid UNION "
    "    SELECT inside FROM part JOIN pg_type p ON p.oid = id, LATERAL ("
    "      VALUES (p.typbasetype), (p.typelem) "
    "      UNION ALL SELECT rngsubtype FROM pg_range WHERE id IN (rngtypid, rngmultitypid) "
    "      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = p.typrelid"
    "    ) AS made_of (inside)) "
    "  SELECT bool_or(id = ANY ('{date,timestamp,timestamptz}'::regtype[])) AS has_date, "
    "    bool_or(typtype = 'c') AS has_row FROM part JOIN pg_type p ON p.oid = id) AS parts "
    "WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum";

static bool read_catalog(layout *self, pqb_conn *conn, const char *table, const char *key)
{
    pqb_batch *batch = pqb_batch_new(0);
    int64_t keys = 0;

    pqb_add(batch, columns_sql, pqb_text(table), key ? pqb_text(key) : pqb_null());
    if (pqb_run(conn, batch) == PQB_OK)
        self->catalog = pqb_take_result(batch, 0);
    else
        fprintf(stderr, "load: %s\n", pqb_error_message(batch));
    pqb_batch_free(batch);

    for (int row = 0; row < PQntuples(self->catalog); row++)
        keys += *PQgetvalue(self->catalog, row, IS_KEY) == 't';
    int64_t wanted = 1;
    for (const char *comma = key; comma && (comma = strchr(comma, ',')); comma++)
        wanted++;
    if (self->catalog && keys < wanted && key)
        fprintf(stderr, "load: --key %s names a column that %s does not have\n", key, table);
    else if (self->catalog && keys < wanted)
        fprintf(stderr, "load: %s has no primary key; name a unique one with --key\n", table);
    return keys >= wanted;
}

/* "Unit Price", "unit-price" and "unitPrice" all mean unit_price. */
static bool alike(const char *heading, const char *name)
{
    for (;; heading++, name++) {
        heading += strspn(heading, " _-");
        name += strspn(name, " _-");
        if (tolower((unsigned char)*heading) != tolower((unsigned char)*name))
            return false;
        if (*name == '\0')
            return true;
    }
}

/* The catalog's row for a heading; -1 if there is none, or no telling which. */
static int find_column(const PGresult *catalog, const char *heading)
{
    int found = -1;
    int candidates = 0;

    for (int row = 0; row < PQntuples(catalog); row++) {
        if (strcmp(heading, PQgetvalue(catalog, row, NAME)) == 0)
            return row;
        if (alike(heading, PQgetvalue(catalog, row, NAME))) {
            found = row;
            candidates++;
        }
    }
    return candidates == 1 ? found : -1;
}

static size_t count_known(const PGresult *catalog, const csv_record *record)
{
    size_t known = 0;

    for (size_t i = 0; record && i < record->count; i++)
        known += find_column(catalog, record->fields[i].text) >= 0;
    return known;
}

/* The header is the first row that names columns, under the delimiter that finds the most. */
static const csv_record *find_header(layout *self, csv_reader *reader)
{
    for (int row = 0; row <= MAX_TITLE_ROWS; row++) {
        size_t most = 0;

        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            const size_t known = count_known(self->catalog, csv_peek(reader, *delimiter));

            if (known > most) {
                most = known;
                self->delimiter = *delimiter;
            }
        }
        if (most > 0)
            return csv_peek(reader, self->delimiter);
        if (!csv_peek(reader, ','))
            break;
        csv_advance(reader);
    }
    if (csv_error(reader)) {
        fprintf(stderr, "load: %s\n", csv_error(reader));
        return NULL;
    }
    fputs("load: the input needs a header row with some of these names:", stderr);
    for (int row = 0; row < PQntuples(self->catalog); row++)
        fprintf(stderr, "%s %s", row > 0 ? "," : "", PQgetvalue(self->catalog, row, NAME));
    fputc('\n', stderr);
    return NULL;
}

static column_kind kind_of(const PGresult *catalog, int row)
{
    const char category = *PQgetvalue(catalog, row, CATEGORY);

    if (*PQgetvalue(catalog, row, HAS_DATE) != 't')
        return category == 'S' ? KIND_TEXT : category == 'N' ? KIND_NUMBER : KIND_OTHER;
    if (*PQgetvalue(catalog, row, HAS_ROW) == 't')
        return KIND_ROW_WITH_DATE;
    return category == 'D' ? KIND_DATE : KIND_DATES;
}

static bool is_loaded(const layout *self, int row)
{
    for (size_t i = 0; i < self->column_count; i++)
        if (self->columns[i].name == PQgetvalue(self->catalog, row, NAME))
            return true;
    return false;
}

static bool map_columns(layout *self, const csv_record *header)
{
    const PGresult *catalog = self->catalog;

    for (size_t i = 0; i < header->count; i++) {
        const char *heading = header->fields[i].text;
        const int row = find_column(catalog, heading);

        self->unnamed[i] = *heading == '\0';
        if (self->unnamed[i])
            continue;
        self->width = i + 1;
        if (row < 0 && (alike(heading, LINE_COLUMN) || alike(heading, REASON_COLUMN)))
            continue;
        if (row < 0 || is_loaded(self, row)) {
            fprintf(stderr, "load: line %" PRIu64 ": the heading \"%s\" %s\n", header->line,
                    heading, row < 0 ? "is not a column of the table" : "comes twice");
            return false;
        }
        self->columns[self->column_count++] =
            (column){PQgetvalue(catalog, row, NAME), PQgetvalue(catalog, row, QUOTED_NAME),
                     kind_of(catalog, row), *PQgetvalue(catalog, row, IS_KEY) == 't', i};
    }
    for (int row = 0; row < PQntuples(catalog); row++) {
        if (*PQgetvalue(catalog, row, IS_KEY) == 't' && !is_loaded(self, row)) {
            fprintf(stderr, "load: the header lacks the key column \"%s\"; see --key\n",
                    PQgetvalue(catalog, row, NAME));
            return false;
        }
    }
    return true;
}

static bool write_upsert(layout *self)
{
    size_t length = 0;
    FILE *sql = open_memstream(&self->upsert, &length);
    int keys = 0;
    int others = 0;

    if (!sql)
        return false;
    fprintf(sql, "INSERT INTO %s", PQgetvalue(self->catalog, 0, QUOTED_TABLE));
    for (size_t i = 0; i < self->column_count; i++)
        fprintf(sql, "%s%s", i > 0 ? ", " : " (", self->columns[i].quoted_name);
    for (size_t i = 0; i < self->column_count; i++)
        fprintf(sql, "%s$%zu", i > 0 ? ", " : ") VALUES (", i + 1);
    for (size_t i = 0; i < self->column_count; i++)
        if (self->columns[i].is_key)
            fprintf(sql, "%s%s", keys++ ? ", " : ") ON CONFLICT (", self->columns[i].quoted_name);
    for (size_t i = 0; i < self->column_count; i++)
        if (!self->columns[i].is_key)
            fprintf(sql, "%s%s = EXCLUDED.%s", others++ ? ", " : ") DO UPDATE SET ",
                    self->columns[i].quoted_name, self->columns[i].quoted_name);
    if (others == 0)
        fputs(") DO NOTHING", sql);
    return fclose(sql) == 0;
}

bool layout_find(layout *self, pqb_conn *conn, const char *table, const char *key,
                 csv_reader *reader)
{
    if (!read_catalog(self, conn, table, key))
        return false;

    const csv_record *header = find_header(self, reader);
    if (!header || !map_columns(self, header))
        return false;
    if (header->line > 1)
        fprintf(stderr, "load: the header is on line %" PRIu64 "; the lines above are left out\n",
                header->line);
    self->header = strndup(header->raw, header->raw_length);
    csv_advance(reader);
    if (self->header && write_upsert(self))
        return true;
    perror("load");
    return false;
}

void layout_free(layout *self)
{
    PQclear(self->catalog);
    free(self->header);
    free(self->upsert);
}
