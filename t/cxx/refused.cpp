/* With REFUSED defined, each marked line must fail to compile, and no other. */
#include <pqbatch.hpp>

enum colour { red };

void misuse(pqb::connection &conn, pqb::pool &pool, pqb::batch &batch, pqb::status &verdict)
{
    const std::string text = "lasting";
    const auto hook = [](PGconn *, pqb_conn *, pqb::builder &) noexcept { return true; };
    batch.add("", pqb::lend(text), batch.add("").ref(), batch.value<int>(0, verdict));
    verdict = pool.on_setup(hook);
    verdict = conn.try_transact(batch, [] {});
#ifdef REFUSED
    const auto throwing = [](PGconn *, pqb_conn *, pqb::builder &) { return true; };
    pqb::lend(text + "!");                                   /* refused */
    pqb::lend(verdict);                                      /* refused */
    pqb::batch().rows<int>(0, verdict);                      /* refused */
    pqb::batch().row<std::string_view>(0, verdict);          /* refused */
    pqb::batch().value<std::string_view>(0, verdict);        /* refused */
    pqb::batch().error_message();                            /* refused */
    pqb::batch().sqlstate();                                 /* refused */
    pqb::stream(conn, 0).next();                             /* refused */
    batch.add("", 'c');                                      /* refused */
    batch.add("", red);                                      /* refused */
    batch.add("", 1.0L);                                     /* refused */
    batch.add("", &text);                                    /* refused */
    batch.add("", batch.add(""));                            /* refused */
    batch.add(std::string_view(text));                       /* refused */
    batch.value<char>(0, verdict);                           /* refused */
    batch.add("", std::chrono::steady_clock::now());         /* refused */
    batch.add("", std::chrono::seconds(1));                  /* refused */
    batch.value<std::vector<std::string_view>>(0, verdict);  /* refused */
    batch.on_rows([](const pqb::arrival &) noexcept {});     /* refused */
    pqb::batch copy = batch;                                 /* refused */
    pqb::builder slice = std::move(batch);                   /* refused */
    verdict = pool.on_setup(std::move(hook));                /* refused */
    verdict = pool.on_setup(throwing);                       /* refused */
    verdict = conn.try_transact(batch, [] { return true; }); /* refused */
    conn.try_run(batch);                                     /* refused */
#endif
}
