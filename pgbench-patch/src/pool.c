/*
 * --pool: the clients have no connections, and submit their batches to one pool. To pgbench a
 * client that waits for the pool is asleep. A pool has one loop, so the threads take turns as that.
 */

#include <pthread.h>

/* A latency is kept to its first eight bits, which is within 1%. */
enum { LATENCY_STEPS = 128, LATENCY_DOUBLINGS = 64 };

static struct {
    pqb_pool *pool;
    pthread_mutex_t loop; /* also guards the figures */
    int (*pipes)[2];      /* by thread: wakes it */
    int64 latencies[LATENCY_DOUBLINGS * LATENCY_STEPS];
    int64 batches; /* that have finished */
    int64 statements;
} pooling = {.loop = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local int own_thread;
static _Thread_local bool has_put_off;

static bool batch_has_pool(void)
{
    return pool_size > 0;
}

/* ---- Start ---- */

static int set_up_connection(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data;
    (void)pg;
    (void)batch;
    set_options(conn);
    return 0;
}

/* All that the connection was made with, and so also a password that was typed. */
static char *conninfo_of(PGconn *pg)
{
    PQconninfoOption *options = PQconninfo(pg);
    PQExpBufferData text;

    initPQExpBuffer(&text);
    for (const PQconninfoOption *one = options; one != NULL && one->keyword != NULL; one++) {
        if (one->val == NULL)
            continue;
        appendPQExpBuffer(&text, " %s=", one->keyword);
        appendConnStrVal(&text, one->val);
    }
    if (options == NULL || PQExpBufferDataBroken(text))
        pg_fatal("out of memory");
    PQconninfoFree(options);
    return text.data;
}

/* Takes the connection on which pgbench has made ready. */
static void batch_open_pool(PGconn *pg)
{
    char *conninfo;

    if (!batch_has_pool())
        return;
    conninfo = conninfo_of(pg);
    pooling.pool = pqb_pool_new(conninfo, pool_size);
    pg_free(conninfo);
    if (pqb_pool_on_setup(pooling.pool, set_up_connection, NULL) != PQB_OK ||
        pqb_pool_set_option(pooling.pool, PQB_POOL_QUEUE_LIMIT, nclients) != PQB_OK)
        pg_fatal("could not create the pool");

    pooling.pipes = pg_malloc(nthreads * sizeof(*pooling.pipes));
    for (int i = 0; i < nthreads; i++) {
        if (pipe(pooling.pipes[i]) != 0 || !pg_set_noblock(pooling.pipes[i][0]) ||
            !pg_set_noblock(pooling.pipes[i][1]))
            pg_fatal("could not create a pipe: %m");
    }
}

/* ---- Latencies ---- */

static void count_latency(int64 microseconds)
{
    int64 doublings = 0;

    for (; microseconds >= INT64CONST(2) * LATENCY_STEPS; microseconds /= 2)
        doublings++;
    pooling.latencies[doublings * LATENCY_STEPS + Max(microseconds, 0)]++;
    pooling.batches++;
}

/* The milliseconds within which this share of the batches finished. */
static double latency_of(double share)
{
    int place = 0;
    int doublings;

    for (int64 seen = pooling.latencies[0]; (double)seen < share * (double)pooling.batches;)
        seen += pooling.latencies[++place];
    doublings = Max(place / LATENCY_STEPS - 1, 0);
    return ldexp(place - doublings * LATENCY_STEPS, doublings) / 1000;
}

/* ---- The loop ---- */

static void wake_thread(int thread)
{
    /* A pipe that is full wakes its thread too. */
    if (thread != own_thread && write(pooling.pipes[thread][1], "", 1) < 0 && errno != EAGAIN)
        pg_fatal("could not wake a thread: %m");
}

/* A thread that ends may be the only one to watch a socket on which it has sent others' batches. */
static void leave_pool(void)
{
    for (int i = 0; i < nthreads; i++)
        wake_thread(i);
}

static bool submit_batch(CState *st)
{
    BatchClient *client = &st->batch;

    client->thread = own_thread;
    client->is_done = false;
    pqb_batch_set_data(client->current, client);
    if (pqb_pool_submit(pooling.pool, client->current) != PQB_OK)
        return false;
    st->state = CSTATE_SLEEP;
    st->sleep_until = PG_INT64_MAX;
    return true;
}

static void wait_for_pool(pg_time_usec_t usec)
{
    int sockets[LARGEST_POOL + 1];
    short events[LARGEST_POOL + 1];
    struct pollfd watched[LARGEST_POOL + 2];
    char bytes[256];
    size_t count;
    int timeout_ms;

    pthread_mutex_lock(&pooling.loop);
    count = pqb_pool_watch(pooling.pool, sockets, events, lengthof(sockets));
    timeout_ms = pqb_pool_timeout_ms(pooling.pool);
    pthread_mutex_unlock(&pooling.loop);

    usec = Min(usec, (timeout_ms >= 0 ? timeout_ms : INT_MAX) * INT64CONST(1000));
    if (usec <= 0)
        return;
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){sockets[i], events[i], 0};
    watched[count] = (struct pollfd){pooling.pipes[own_thread][0], POLLIN, 0};
    if (ppoll(watched, count + 1, &(struct timespec){usec / 1000000, usec % 1000000 * 1000}, NULL) <
            0 &&
        errno != EINTR)
        pg_fatal("ppoll() failed: %m");
    if (watched[count].revents != 0 && read(watched[count].fd, bytes, sizeof(bytes)) < 0)
        pg_fatal("could not read from a pipe: %m");
}

/* Does the thread's sleeping for it, and marks the clients whose batches have finished. */
static void batch_serve_pool(const TState *thread, pg_time_usec_t *sleep_usec)
{
    pg_time_usec_t now = 0;

    if (!batch_has_pool())
        return;
    own_thread = thread->tid;
    /* Clients that have just ended a transaction start the next first, so that it can leave too. */
    has_put_off = *sleep_usec == 0 && !has_put_off;
    if (has_put_off)
        return;
    wait_for_pool(*sleep_usec);
    *sleep_usec = 0;

    pthread_mutex_lock(&pooling.loop);
    (void)pqb_pool_process(pooling.pool);
    for (const pqb_batch *done; (done = pqb_pool_next_done(pooling.pool)) != NULL;) {
        BatchClient *client = pqb_batch_data(done);
        const int owner = client->thread;

        pg_time_now_lazy(&now);
        count_latency(now - client->sealed_at);
        pooling.statements += (int64)pqb_batch_size(done);
        client->is_done = true;
        wake_thread(owner);
    }
    pthread_mutex_unlock(&pooling.loop);
}
