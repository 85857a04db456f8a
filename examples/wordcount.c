/*
 * Counts the words of a UTF-8 text with one upsert for each word: one statement
 * at a time, then batched, then merged, and then one at a time from many threads
 * that share a pool. Its tables last only as long as it runs.
 *
 * usage: wordcount TEXTFILE [CONNECTION_STRING]
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <pqbatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

/* A longer run of letters is split, since an index entry has a size limit. */
enum { BATCH_SIZE = 1000, LONGEST_WORD = 200, THREADS = 64 };

#define NOT_UTF8 "it is not in UTF-8. If it is in Windows-1252 or UTF-16, convert it with iconv"

#define CREATE(table) "CREATE TEMP TABLE " table " (word text PRIMARY KEY, n bigint NOT NULL)"
#define UPSERT(table)                                                                              \
    "INSERT INTO " table " AS t (word, n) VALUES ($1, 1)"                                          \
    " ON CONFLICT (word) DO UPDATE SET n = t.n + 1"

typedef struct {
    char *text; /* the words in a row, each with its terminator */
    size_t length, capacity, count;
} word_list;

static _Noreturn void fail(const char *what, const char *why)
{
    const size_t length = strlen(why);
    fprintf(stderr, "wordcount: %s: %s%s", what, why,
            length && why[length - 1] == '\n' ? "" : "\n");
    exit(EXIT_FAILURE);
}

static void append_word(word_list *words, const char *word, size_t length)
{
    if (words->capacity - words->length <= length) {
        words->capacity = 2 * words->capacity + length + 1;
        words->text = realloc(words->text, words->capacity);
        if (!words->text)
            fail("cannot hold the text", strerror(errno));
    }
    memcpy(words->text + words->length, word, length);
    words->text[words->length + length] = '\0';
    words->length += length + 1;
    words->count++;
}

/* The next character, or WEOF. A zero byte is most likely half of a character in UTF-16. */
static wint_t read_character(FILE *file, const char *path)
{
    mbstate_t state = {0};
    wchar_t character = 0;
    size_t used = 0;

    for (int next; (next = getc(file)) != EOF;) {
        const char byte = (char)next;
        if (next > 127 && MB_CUR_MAX == 1)
            fail(path, "it is not ASCII, and this system has no UTF-8 locale");
        used = mbrtowc(&character, &byte, 1, &state);
        if (used == 1)
            return (wint_t)character;
        if (used != (size_t)-2)
            fail(path, NOT_UTF8);
    }
    if (used != 0)
        fail(path, NOT_UTF8);
    return WEOF;
}

/* An accent or a vowel sign that is stored by itself, or a joiner of no width. */
static bool is_mark(wint_t character)
{
    const wctype_t combining = wctype("combining");
    return character == 0x200C || character == 0x200D ||
           (combining != 0 && iswctype(character, combining));
}

/* A word is a run of letters with their marks, in lower case. */
static word_list read_words(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(path, strerror(errno));

    word_list words = {0};
    char word[LONGEST_WORD + MB_LEN_MAX];
    size_t length = 0;
    wint_t character;
    do {
        character = read_character(file, path);
        const bool in_word = iswalpha(character) || (length > 0 && is_mark(character));
        if (in_word)
            length += wcrtomb(word + length, (wchar_t)towlower(character), NULL);
        if (length > 0 && (!in_word || length >= LONGEST_WORD)) {
            append_word(&words, word, length);
            length = 0;
        }
    } while (character != WEOF);

    if (ferror(file))
        fail(path, strerror(errno));
    fclose(file);
    if (words.count == 0)
        fail(path, "it has no words");
    return words;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void expect_command(PGconn *pg, PGresult *result)
{
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        fail("a statement failed", PQerrorMessage(pg));
    PQclear(result);
}

/* Plain libpq, with a prepared statement. Returns words a second. */
static double count_one_at_a_time(PGconn *pg, const word_list *words, const char *sql)
{
    const double start = now();
    expect_command(pg, PQprepare(pg, "", sql, 1, NULL));
    const char *word = words->text;
    for (size_t i = 0; i < words->count; i++, word += strlen(word) + 1)
        expect_command(pg, PQexecPrepared(pg, "", 1, &word, NULL, NULL, 0));
    return (double)words->count / (now() - start);
}

static void run(pqb_conn *conn, pqb_batch *batch)
{
    if (pqb_run(conn, batch) != PQB_OK)
        fail("a batch failed", pqb_error_message(batch));
}

/* The same work in batches. Returns words a second. */
static double count_in_batches(pqb_conn *conn, const word_list *words, const char *sql,
                               unsigned flags)
{
    const double start = now();
    pqb_batch *batch = pqb_batch_new(flags);
    const char *word = words->text;
    for (size_t i = 0; i < words->count; i++, word += strlen(word) + 1) {
        pqb_add(batch, sql, pqb_text(word));
        if ((i + 1) % BATCH_SIZE == 0 || i + 1 == words->count) {
            run(conn, batch);
            pqb_batch_clear(batch);
        }
    }
    pqb_batch_free(batch);
    return (double)words->count / (now() - start);
}

typedef struct {
    pthread_t thread;
    pqb_pool *pool;
    const char *sql;
    const char *first_word;
    size_t count;
} share;

static void run_in_pool(pqb_pool *pool, pqb_batch *batch)
{
    if (pqb_pool_run(pool, batch) != PQB_OK)
        fail("a batch failed", pqb_error_message(batch));
}

static void *count_share(void *data)
{
    const share *mine = data;
    pqb_batch *batch = pqb_batch_new(PQB_MERGE);
    const char *word = mine->first_word;
    for (size_t i = 0; i < mine->count; i++, word += strlen(word) + 1) {
        pqb_batch_clear(batch);
        pqb_add(batch, mine->sql, pqb_text(word));
        run_in_pool(mine->pool, batch);
    }
    pqb_batch_free(batch);
    return NULL;
}

/* Each thread runs one statement at a time, and the pool gathers them. Returns words a second. */
static double count_on_threads(pqb_pool *pool, const word_list *words, const char *sql)
{
    const double start = now();
    share shares[THREADS];
    const char *word = words->text;
    for (size_t n = 0; n < THREADS; n++) {
        shares[n] = (share){
            .pool = pool, .sql = sql, .first_word = word, .count = (words->count + n) / THREADS};
        for (size_t i = 0; i < shares[n].count; i++)
            word += strlen(word) + 1;
        const int error = pthread_create(&shares[n].thread, NULL, count_share, &shares[n]);
        if (error != 0)
            fail("cannot start a thread", strerror(error));
    }
    for (size_t n = 0; n < THREADS; n++)
        pthread_join(shares[n].thread, NULL);
    return (double)words->count / (now() - start);
}

static int set_up_connection(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg, (void)conn;
    pqb_add(batch, "SET client_encoding = UTF8");
    return 0;
}

/* On several connections, the threads would only wait for each other at the commonest words. */
static pqb_pool *open_pool(const char *conninfo)
{
    pqb_pool *pool = pqb_pool_new(conninfo, 1);
    pqb_batch *nothing = pqb_batch_new(0);
    pqb_pool_on_setup(pool, set_up_connection, NULL);
    pqb_pool_set_option(pool, PQB_POOL_CONNECT_WAIT_MS, 0);
    run_in_pool(pool, nothing);
    pqb_batch_free(nothing);
    return pool;
}

/*
 * A pool's callers cannot leave rows in a temporary table, so theirs is a real one. Its type is
 * temporary, and takes the table along however this program ends.
 */
static void create_pooled_table(PGconn *pg)
{
    char sql[512];

    (void)snprintf(sql, sizeof sql,
                   "CREATE TYPE pg_temp.counted AS (word text, n bigint);"
                   "CREATE UNLOGGED TABLE wordcount_%d OF pg_temp.counted (PRIMARY KEY (word));"
                   "CREATE TEMP VIEW pooled AS TABLE wordcount_%d",
                   PQbackendPID(pg), PQbackendPID(pg));
    expect_command(pg, PQexec(pg, sql));
}

static void compare_and_report(pqb_conn *conn, size_t word_count)
{
    enum { DIFFERENCES, TOTALS, COMMONEST };
    pqb_batch *batch = pqb_batch_new(0);
    pqb_add(batch, "SELECT FROM (TABLE single UNION ALL TABLE batched UNION ALL TABLE merged"
                   " UNION ALL TABLE pooled) t GROUP BY word, n HAVING count(*) <> 4");
    pqb_add(batch, "SELECT sum(n)::bigint, count(*) FROM batched");
    pqb_add(batch, "SELECT n, word FROM batched ORDER BY n DESC, word LIMIT 10");
    run(conn, batch);

    int64_t total = 0, distinct = 0;
    pqb_get_int(batch, TOTALS, 0, 0, &total);
    pqb_get_int(batch, TOTALS, 0, 1, &distinct);
    if (pqb_row_count(batch, DIFFERENCES) > 0 || total != (int64_t)word_count)
        fail("wrong result", "the tables differ from each other or from the text");
    printf("\nThe four tables are equal. The commonest of %" PRId64 " different words:\n",
           distinct);

    for (size_t row = 0; row < pqb_row_count(batch, COMMONEST); row++) {
        int64_t n;
        const char *word;
        if (pqb_get_int(batch, COMMONEST, row, 0, &n) == PQB_OK &&
            pqb_get_text(batch, COMMONEST, row, 1, &word, NULL) == PQB_OK)
            printf("%10" PRId64 "  %s\n", n, word);
    }
    pqb_batch_free(batch);
}

static void print_rate(const char *way, double rate, double baseline)
{
    printf("  %-14s %9.0f words/s %6.1fx\n", way, rate, rate / baseline);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: wordcount TEXTFILE [CONNECTION_STRING]\n", stderr);
        return 2;
    }
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        (void)setlocale(LC_CTYPE, "en_US.UTF-8");
    const word_list words = read_words(argv[1]);

    PGconn *pg = PQconnectdb(argc > 2 ? argv[2] : "");
    if (PQstatus(pg) != CONNECTION_OK || PQsetClientEncoding(pg, "UTF8") != 0)
        fail("cannot connect", PQerrorMessage(pg));
    expect_command(pg, PQexec(pg, CREATE("single") ";" CREATE("batched") ";" CREATE("merged")));
    create_pooled_table(pg);
    pqb_conn *conn = pqb_attach(pg);

    printf("%s: %zu words, one upsert for each\n\n", argv[1], words.count);
    fflush(stdout);
    const double baseline = count_one_at_a_time(pg, &words, UPSERT("single"));
    print_rate("one at a time", baseline, baseline);
    print_rate("batched", count_in_batches(conn, &words, UPSERT("batched"), 0), baseline);
    print_rate("merged", count_in_batches(conn, &words, UPSERT("merged"), PQB_MERGE), baseline);
    pqb_pool *pool = open_pool(argc > 2 ? argv[2] : "");
    char pooled_sql[256];
    (void)snprintf(pooled_sql, sizeof pooled_sql, UPSERT("wordcount_%d"), PQbackendPID(pg));
    print_rate("64 threads", count_on_threads(pool, &words, pooled_sql), baseline);
    pqb_pool_free(pool);
    compare_and_report(conn, words.count);

    pqb_detach(conn);
    expect_command(pg, PQexec(pg, "SET client_min_messages = warning; DISCARD TEMP"));
    PQfinish(pg);
    free(words.text);
    return EXIT_SUCCESS;
}
