// libpqbatch from C++17. usage: sum [CONNECTION_STRING]
#include <iostream>
#include <pqbatch.hpp>

int main(int argc, char **argv)
try {
    pqb::connection conn(argc > 1 ? argv[1] : "");
    pqb::batch batch(PQB_MERGE);

    batch.add("CREATE TEMP TABLE term (n int, name text)");
    for (int n = 1; n <= 100; n++)
        batch.add("INSERT INTO term VALUES ($1, $2)", n, std::to_string(n));
    const pqb::statement sum = batch.add("SELECT sum(n) FROM term WHERE name = n::text");

    conn.run(batch);
    std::cout << batch.value<int>(sum) << '\n';
} catch (const std::exception &failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
