// libpqbatch from C++17. usage: sum [CONNECTION_STRING]
#include <iostream>
#include <memory>
#include <pqbatch.h>
#include <string>

template <typename T, typename Result> auto own(T *handle, Result (*release)(T *))
{
    return std::unique_ptr<T, Result (*)(T *)>(handle, release);
}

int main(int argc, char **argv)
{
    const auto pg = own(PQconnectdb(argc > 1 ? argv[1] : ""), PQfinish);
    const auto conn = own(pqb_attach(pg.get()), pqb_detach);
    const auto batch = own(pqb_batch_new(PQB_MERGE), pqb_batch_free);

    pqb_add(batch.get(), "CREATE TEMP TABLE term (n int, name text)");
    for (int n = 1; n <= 100; n++)
        pqb_add(batch.get(), "INSERT INTO term VALUES ($1, $2)", pqb_int(n),
                pqb_text(std::to_string(n).c_str()));
    pqb_add(batch.get(), "SELECT sum(n) FROM term WHERE name = n::text");

    if (pqb_run(conn.get(), batch.get()) != PQB_OK) {
        std::cerr << pqb_error_message(batch.get()) << '\n';
        return 1;
    }
    int64_t sum = 0;
    if (pqb_get_int(batch.get(), pqb_batch_size(batch.get()) - 1, 0, 0, &sum) != PQB_OK)
        return 1;
    std::cout << sum << '\n';
}
