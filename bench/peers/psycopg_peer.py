"""psycopg 3 with its C module: executemany, which prepares and runs in pipeline mode."""

import sys

import psycopg
from python_peer import Arguments, Tally, serve, tally_rows


def main(sql: bytes) -> None:
    if psycopg.pq.__impl__ == "python":
        sys.exit("psycopg's C module is missing")
    with psycopg.connect(autocommit=True, prepare_threshold=0) as connection:
        cursor = psycopg.RawCursor(connection)

        def read(arguments: Arguments) -> Tally:
            cursor.executemany(sql, arguments, returning=True)
            return tally_rows(row for result in cursor.results() for row in result.fetchall())

        def write(arguments: Arguments) -> Tally:
            cursor.executemany(sql, arguments)
            return Tally(cursor.rowcount)

        serve(read, write)


if __name__ == "__main__":
    main(sys.argv[1].encode())
