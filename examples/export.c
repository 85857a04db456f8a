/*
 * Exports a table of any size as CSV and as JSON lines, from one snapshot.
 *
 *   export [--dsn CONNINFO] [--keys COLUMN] TABLE CSVFILE JSONFILE
 *
 * With --keys, only the rows whose COLUMN is listed on standard input, one value
 * a line. The keys go in by COPY, the CSV comes out by COPY, and the JSON comes
 * through a row callback: one batch, one transaction, and no result in memory.
 * Existing files are never overwritten, and a failed export leaves none behind.
 */
#include "common.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const char *path;
    FILE *file;
} output;

static int64_t read_keys(void *data, void *buffer, size_t capacity)
{
    const size_t got = fread(buffer, 1, capacity, data);

    return ferror(data) ? -1 : (int64_t)got;
}

static int write_csv(void *data, const void *bytes, size_t length)
{
    return fwrite(bytes, 1, length, data) == length ? 0 : -1;
}

/* A write error stays on the FILE, and close_output finds it. */
static void write_json(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch;
    (void)i;
    for (int row = 0; row < PQntuples(rows); row++)
        fprintf(data, "%s\n", PQgetvalue(rows, row, 0));
}

static bool open_output(output *out)
{
    out->file = fopen(out->path, "wx");
    if (!out->file)
        perror(out->path);
    return out->file != NULL;
}

static bool close_output(const output *out)
{
    if (!out->file)
        return false;

    const bool written = !ferror(out->file);
    if (fclose(out->file) == 0 && written)
        return true;
    fprintf(stderr, "%s: could not be written in full\n", out->path);
    return false;
}

enum { MAKE_KEY_TABLE, CSV_QUERY, JSON_QUERY };

/* Names cannot be parameters, so the server quotes them into the statements. */
static PGresult *compose(pqb_conn *conn, const char *table, const char *key)
{
    pqb_batch *batch = pqb_batch_new(0);
    PGresult *sql = NULL;

    pqb_add(batch,
            "SELECT format('CREATE TEMP TABLE wanted ON COMMIT DROP AS "
            "SELECT %I FROM %s LIMIT 0', coalesce($2, '-'), $1::regclass), "
            "format('COPY (%s) TO STDOUT (FORMAT csv, HEADER)', query), "
            "format('SELECT to_jsonb(r.*) FROM (%s) r', query) "
            "FROM concat('SELECT * FROM ', $1::regclass, "
            "' WHERE ' || quote_ident($2) || ' IN (TABLE pg_temp.wanted)') query",
            pqb_text(table), key ? pqb_text(key) : pqb_null());
    if (pqb_run(conn, batch) == PQB_OK)
        sql = pqb_take_result(batch, 0);
    else
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    return sql;
}

/* Returns the number of rows, or -1. */
static int64_t export_rows(pqb_conn *conn, const char *table, const char *key, FILE *csv,
                           FILE *json)
{
    PGresult *sql = compose(conn, table, key);
    if (!sql)
        return -1;

    pqb_batch *batch = pqb_batch_new(PQB_REPEATABLE_READ | (key ? 0 : PQB_READ_ONLY));
    int64_t rows = -1;

    if (key) {
        pqb_add(batch, PQgetvalue(sql, 0, MAKE_KEY_TABLE));
        pqb_add_copy_source(batch, "COPY pg_temp.wanted FROM STDIN (FORMAT csv)", read_keys, stdin);
    }
    pqb_add_copy_out(batch, PQgetvalue(sql, 0, CSV_QUERY), write_csv, csv);
    pqb_add(batch, PQgetvalue(sql, 0, JSON_QUERY));
    pqb_on_rows(batch, write_json, json);

    if (pqb_run(conn, batch) == PQB_OK)
        rows = pqb_affected(batch, pqb_batch_size(batch) - 1);
    else
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    pqb_batch_free(batch);
    PQclear(sql);
    return rows;
}

static bool export_files(pqb_conn *conn, const char *table, const char *key, output *csv,
                         output *json)
{
    int64_t rows = -1;

    if (open_output(csv) && open_output(json))
        rows = export_rows(conn, table, key, csv->file, json->file);

    const bool csv_made = csv->file != NULL;
    const bool json_made = json->file != NULL;
    const bool csv_written = close_output(csv);
    if (close_output(json) && csv_written && rows >= 0) {
        printf("exported %" PRId64 " rows\n", rows);
        return true;
    }
    if (csv_made)
        remove(csv->path);
    if (json_made)
        remove(json->path);
    return false;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"dsn", required_argument, NULL, 'd'},
                                            {"keys", required_argument, NULL, 'k'},
                                            {NULL, 0, NULL, 0}};
    const char *dsn = "";
    const char *key = NULL;
    int option = 0;

    while ((option = getopt_long(argc, argv, "", options, NULL)) == 'd' || option == 'k')
        *(option == 'd' ? &dsn : &key) = optarg;
    if (option != -1 || argc - optind != 3) {
        fputs("usage: export [--dsn CONNINFO] [--keys COLUMN] TABLE CSVFILE JSONFILE\n", stderr);
        return 2;
    }
    PGconn *pg = connect_or_report(dsn);
    if (!pg)
        return 2;

    PQsetClientEncoding(pg, "UTF8"); /* as JSON requires */

    pqb_conn *conn = pqb_attach(pg);
    output csv = {argv[optind + 1], NULL};
    output json = {argv[optind + 2], NULL};
    const bool ok = export_files(conn, argv[optind], key, &csv, &json);

    pqb_detach(conn);
    PQfinish(pg);
    return ok ? 0 : 1;
}
