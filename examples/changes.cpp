/*
 * Tells which files under a folder were added, changed or removed since it last looked. It keeps
 * their sizes and times in the tables watched_folder and watched_file. Runs on the same folder
 * take turns, so each change is told once.
 *
 * usage: changes FOLDER [CONNECTION_STRING]
 */
#include <cstdio>
#include <filesystem>
#include <map>
#include <pqbatch.hpp>
#include <sys/stat.h>
#include <system_error>
#include <vector>

namespace fs = std::filesystem;

/* A file's name need not be valid in any encoding, so it is a bytea. */
using name = std::vector<unsigned char>;

struct facts {
    std::optional<std::uint64_t> size; /* only a regular file has one */
    std::int64_t modified;
};
using listing = std::map<name, facts>;

static name name_of(const fs::path &path)
{
    return {path.native().begin(), path.native().end()};
}

static listing scan(const fs::path &folder)
{
    listing found;
    for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder)) {
        struct stat about = {};
        if (lstat(entry.path().c_str(), &about) != 0)
            throw std::system_error(errno, std::generic_category(), entry.path());
        if (S_ISDIR(about.st_mode))
            continue;
        facts &file = found[name_of(entry.path().lexically_relative(folder))];
        file.modified = about.st_mtime;
        if (S_ISREG(about.st_mode))
            file.size = about.st_size;
    }
    return found;
}

static void create_tables(pqb::connection &conn)
{
    pqb::batch batch;
    batch.add("SET LOCAL client_min_messages = warning");
    batch.add("SELECT pg_advisory_xact_lock(hashtext('watched_folder'))");
    batch.add("CREATE TABLE IF NOT EXISTS watched_folder"
              " (id bigserial PRIMARY KEY, path bytea NOT NULL UNIQUE, looked timestamptz)");
    batch.add("CREATE TABLE IF NOT EXISTS watched_file (folder bigint REFERENCES watched_folder,"
              " path bytea, size bigint, modified bigint NOT NULL, PRIMARY KEY (folder, path))");
    conn.run(batch);
}

/* One try at the transaction. It leaves its writes in the batch, to go with the COMMIT. */
static std::string compare(pqb::connection &conn, pqb::batch &batch, const fs::path &folder)
{
    const pqb::statement lock =
        batch.add("INSERT INTO watched_folder (path, looked) VALUES ($1, now())"
                  " ON CONFLICT (path) DO UPDATE SET looked = now() RETURNING id",
                  name_of(folder));
    const pqb::statement stored =
        batch.add("SELECT path, size, modified FROM watched_file WHERE folder = $1", lock.ref());
    conn.run(batch);

    const auto id = batch.value<std::int64_t>(lock);
    listing before;
    for (auto [path, size, modified] :
         batch.rows<name, std::optional<std::uint64_t>, std::int64_t>(stored))
        before[std::move(path)] = {size, modified};
    batch.clear();

    std::string news;
    const auto tell = [&](const char *what, const name &path) {
        news.append(what).append(path.begin(), path.end()).append("\n");
    };
    for (const auto &[path, now] : scan(folder)) {
        const auto old = before.extract(path);
        if (old && old.mapped().size == now.size && old.mapped().modified == now.modified)
            continue;
        tell(old ? "changed " : "added ", path);
        batch.add("INSERT INTO watched_file VALUES ($1, $2, $3, $4) ON CONFLICT (folder, path)"
                  " DO UPDATE SET size = excluded.size, modified = excluded.modified",
                  id, path, now.size, now.modified);
    }
    for (const auto &gone : before) {
        tell("removed ", gone.first);
        batch.add("DELETE FROM watched_file WHERE folder = $1 AND path = $2", id, gone.first);
    }
    return news;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        std::fputs("usage: changes FOLDER [CONNECTION_STRING]\n", stderr);
        return 2;
    }
    try {
        const fs::path folder = fs::canonical(argv[1]);
        pqb::connection conn(argc > 2 ? argv[2] : "");
        pqb::batch batch(PQB_MERGE | PQB_READ_COMMITTED);
        std::string news;

        create_tables(conn);
        conn.transact(batch, [&] { news = compare(conn, batch, folder); });
        if (std::fputs(news.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
            throw std::system_error(errno, std::generic_category(), "standard output");
    } catch (const std::exception &failure) {
        std::fprintf(stderr, "changes: %s\n", failure.what());
        return 1;
    }
}
