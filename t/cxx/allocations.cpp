/* The C++ interface allocates and copies no more than the same work in C. */
#include "checks.hpp"

#include <atomic>
#include <cstdlib>

/* By the program and the library. What libpq takes depends on how the replies arrive. */
static std::atomic<std::int64_t> blocks, bytes;
static bool is_counting;
static const void *awaited; /* until it is freed */

EARLY static void *counted(void *memory, std::size_t size, bool is_ours)
{
    if (is_counting && is_ours) {
        blocks++;
        bytes += static_cast<std::int64_t>(size);
    }
    return memory;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
extern "C" EARLY void *malloc(std::size_t size) noexcept
{
    return counted(real_malloc(size), size, CALLER_IS_OURS());
}

extern "C" EARLY void *calloc(std::size_t number, std::size_t size) noexcept
{
    return counted(real_calloc(number, size), number * size, CALLER_IS_OURS());
}

extern "C" EARLY void *realloc(void *old, std::size_t size) noexcept
{
    return counted(real_realloc(old, size), size, CALLER_IS_OURS());
}

extern "C" EARLY void free(void *memory) noexcept
{
    if (awaited != nullptr && memory == awaited)
        awaited = nullptr;
    real_free(memory);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void *operator new(std::size_t size)
{
    return counted(real_malloc(size), size, true);
}

void *operator new(std::size_t size, const std::nothrow_t &) noexcept
{
    return operator new(size);
}

void operator delete(void *memory) noexcept
{
    real_free(memory);
}

void operator delete(void *memory, std::size_t) noexcept
{
    real_free(memory);
}

#define ECHO "SELECT $1::int, $2::text, $3::text, $4::float8, $5::bytea, $6::numeric"
enum { ROWS = 50 };

struct sample {
    const char *dsn = test_dsn(nullptr);
    std::string text = std::string(300, 'x');
    std::optional<std::string> maybe = text;
    unsigned char raw[300] = {};
    std::size_t total = 0;
};

static void fill_in_c(pqb_batch *batch, const sample &s, int n)
{
    pqb_add(batch, ECHO, pqb_int(n), pqb_text(s.text.c_str()), pqb_text(s.text.c_str()),
            pqb_float(0.5), pqb_bytes(s.raw, sizeof s.raw), pqb_text("18446744073709551615"));
}

static int try_in_c(void *data, pqb_conn *conn, pqb_batch *batch)
{
    sample &s = *static_cast<sample *>(data);
    for (int n = 0; n < ROWS; n++)
        fill_in_c(batch, s, n);
    CHECK_RUN(conn, batch, PQB_OK);
    for (std::size_t i = 0; i < ROWS; i++) {
        const char *text = nullptr;
        std::size_t length = 0;
        CHECK_OK(pqb_get_text(batch, i, 0, 1, &text, &length));
        s.total += length;
    }
    return PQB_OK;
}

static void work_in_c(sample &s)
{
    PGconn *const pg = PQconnectdb(s.dsn);
    pqb_conn *const conn = pqb_attach(pg);
    pqb_batch *const batch = pqb_batch_new(0);
    pqb_pool *const pool = pqb_pool_new(s.dsn, 1);
    CHECK_OK(pqb_transact(conn, batch, try_in_c, &s, 5, 10, nullptr));
    CHECK_OK(pqb_pool_run(pool, batch));

    pqb_stream *const stream = pqb_stream_new(conn, 0);
    const pqb_report_fn report = [](void *data, std::uint64_t, pqb_batch *, std::size_t) {
        static_cast<sample *>(data)->total++;
    };
    pqb_stream_on_report(stream, report, &s);
    fill_in_c(pqb_stream_next(stream), s, 0);
    CHECK_OK(pqb_stream_finish(stream));

    pqb_stream_free(stream);
    pqb_pool_free(pool);
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
}

static void work_in_cxx(sample &s)
{
    pqb::connection conn(s.dsn);
    pqb::batch batch;
    pqb::pool pool(s.dsn, 1);
    CHECK(conn.try_transact(batch, [&] {
        for (int n = 0; n < ROWS; n++)
            batch.add(ECHO, n, s.text, s.maybe, 0.5, s.raw, UINT64_MAX);
        pqb::status verdict = conn.try_run(batch);
        for (std::size_t i = 0; i < ROWS; i++)
            for (auto [n, text] : batch.rows<int, std::optional<std::string_view>>(i, verdict))
                s.total += text.value_or("").size();
        return verdict;
    }));
    RUN(pool, batch);

    pqb::stream stream(conn, 0, [&](auto, const auto &, auto) { s.total++; });
    stream.next().add(ECHO, 0, s.text, s.maybe, 0.5, s.raw, UINT64_MAX);
    CHECK(stream.try_finish());
}

template <typename Work> static std::pair<std::int64_t, std::int64_t> cost_of(Work work)
{
    blocks = bytes = 0;
    is_counting = true;
    work();
    is_counting = false;
    return {blocks, bytes};
}

SCENARIO(it_allocates_what_c_does)
{
    sample c, cxx;
    const auto in_c = cost_of([&] { work_in_c(c); }), in_cxx = cost_of([&] { work_in_cxx(cxx); });
    CHECK(in_c.first > 0 && c.total > 0);
    CHECK_INT(cxx.total, c.total);
    CHECK_INT(in_cxx.first, in_c.first);
    CHECK_INT(in_cxx.second, in_c.second);
}

SCENARIO(only_a_string_that_is_asked_for_is_a_copy)
{
    const std::string text(300, 'x');
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    pqb::status verdict;
    batch.add("SELECT $1::text", pqb::lend(text));
    RUN(conn, batch);

    const char *held = nullptr;
    std::size_t length = 0;
    CHECK_OK(pqb_parameter(batch.get(), 0, 0, &held, &length, nullptr));
    CHECK(held == text.data());
    CHECK_OK(pqb_get_text(batch.get(), 0, 0, 0, &held, nullptr));
    CHECK(batch.value<std::string_view>(0, verdict).data() == held);

    const auto copies = cost_of([&] {
        for (auto [copy] : batch.rows<std::string>(0, verdict))
            CHECK(copy == text);
        CHECK(batch.value<std::string>(0, verdict) == text);
    });
    CHECK_INT(copies.first, 2);
}

SCENARIO(a_batch_that_a_transactions_body_replaces_is_freed_once)
{
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    std::optional<pqb::batch> keeper;

    awaited = batch.get();
    CHECK_CODE(conn.try_transact(batch, [&] { batch = pqb::batch(); }), PQB_E_USAGE);
    CHECK(awaited == nullptr);

    awaited = batch.get();
    CHECK_CODE(conn.try_transact(batch, [&] { const pqb::batch taker = std::move(batch); }),
               PQB_E_USAGE);
    CHECK(awaited == nullptr);

    batch = pqb::batch();
    awaited = batch.get();
    CHECK_CODE(conn.try_transact(batch, [&] { keeper = std::move(batch); }), PQB_E_USAGE);
    CHECK(awaited != nullptr);
    keeper.reset();
    CHECK(awaited == nullptr);
}

SCENARIO(a_pools_loop_finds_moved_batches_and_frees_destroyed_ones)
{
    pqb::pool pool(test_dsn(nullptr), 1);
    std::vector<pqb::batch> batches(2);

    for (pqb::batch &batch : batches) {
        batch.add("SELECT 7");
        CHECK(pool.submit(batch));
    }
    awaited = batches[0].get();
    batches.erase(batches.begin());

    const pqb::batch *done = nullptr;
    while (done == nullptr || awaited != nullptr) {
        int sockets[2] = {-1, -1};
        short events[2] = {};
        pool.watch(sockets, events, 2);
        pollfd watched[] = {{sockets[0], events[0], 0}, {sockets[1], events[1], 0}};
        CHECK(poll(watched, 2, pool.timeout_ms()) >= 0 && pool.process());
        while (const pqb::batch *const next = pool.next_done())
            CHECK(std::exchange(done, next) == nullptr);
    }
    CHECK(done == batches.data() && done->outcome() == PQB_COMMITTED);
}

SCENARIO(a_pool_frees_the_destroyed_batches_that_never_came_back)
{
    for (std::size_t watched = 0; watched < 3; watched++) {
        pqb::pool pool(test_dsn(nullptr), 1);
        std::vector<pqb::batch> batches(4);

        for (pqb::batch &batch : batches) {
            batch.add("SELECT 7");
            CHECK(pool.submit(batch));
        }
        std::optional<pqb::pool> moved(std::move(pool));
        const pqb::batch survivor = std::move(batches.back());
        awaited = batches[watched].get();
        batches.clear();
        CHECK(awaited != nullptr);
        moved.reset();
        CHECK(awaited == nullptr && survivor.outcome() == PQB_SKIPPED);
    }
}
