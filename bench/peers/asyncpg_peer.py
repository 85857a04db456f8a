"""asyncpg on uvloop: executemany and fetchmany on a prepared statement."""

import sys

import asyncpg
import uvloop
from python_peer import Arguments, Tally, serve, tally_rows


def main(sql: str) -> None:
    loop = uvloop.new_event_loop()
    connection = loop.run_until_complete(asyncpg.connect())
    statement = loop.run_until_complete(connection.prepare(sql))

    def read(arguments: Arguments) -> Tally:
        return tally_rows(loop.run_until_complete(statement.fetchmany(arguments)))

    def write(arguments: Arguments) -> Tally:
        # executemany gives no row counts. The benchmark checks the table afterwards.
        loop.run_until_complete(statement.executemany(arguments))
        return Tally(len(arguments))

    serve(read, write)
    loop.run_until_complete(connection.close())


if __name__ == "__main__":
    main(sys.argv[1])
