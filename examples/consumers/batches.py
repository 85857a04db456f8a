"""Runs a batch on a connection of psycopg's or psycopg2's, through ctypes."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from ctypes import CDLL, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

PQB_OK = 0
PQB_MERGE = 2

Statement = tuple[str, Sequence[str | int | float | None]]


class BatchError(Exception):
    """The batch failed, or was refused."""


@cache
def library() -> CDLL:
    """Loaded after the driver, so that it takes the libpq which that has loaded."""
    lib = CDLL("libpqbatch.so.1")

    def declare(name: str, result: type | None, *arguments: type) -> None:
        function = getattr(lib, name)
        function.restype = result
        function.argtypes = arguments

    declare("pqb_attach", c_void_p, c_void_p)
    declare("pqb_detach", c_int, c_void_p)
    declare("pqb_batch_new", c_void_p, c_uint)
    declare("pqb_batch_free", None, c_void_p)
    declare("pqb_add_params", c_int, c_void_p, c_char_p, c_int, *[c_void_p] * 4, c_int)
    declare("pqb_run", c_int, c_void_p, c_void_p)
    declare("pqb_error_message", c_char_p, c_void_p)
    return lib


def pgconn_of(connection: object) -> int:
    """The address of the PGconn, which only the libpq that made it may be given."""
    driver: Any = connection
    if hasattr(driver, "pgconn"):
        from psycopg import pq

        address, version = driver.pgconn.pgconn_ptr, pq.version()
        is_bundled = pq.__impl__ == "binary"
    else:
        from psycopg2.extensions import libpq_version

        address, version = driver.pgconn_ptr, libpq_version()
        is_bundled = False  # psycopg2-binary does not tell
    if is_bundled or version != library().PQlibVersion():
        raise BatchError("the driver and libpqbatch do not use the same libpq")
    if not address:
        raise BatchError("the connection is closed")
    return int(address)


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise BatchError("text with a zero byte in it cannot be sent")
    return text.encode()


def run_batch(connection: object, statements: Iterable[Statement]) -> None:
    """Part of the transaction that the server has open; without one, it commits by itself.

    The connection's client encoding must be UTF8.
    """
    pg = pgconn_of(connection)
    lib = library()
    with ExitStack() as cleanup:
        batch = lib.pqb_batch_new(PQB_MERGE)
        cleanup.callback(lib.pqb_batch_free, batch)
        for sql, values in statements:
            texts = [None if value is None else c_string(str(value)) for value in values]
            array = (c_char_p * len(texts))(*texts)
            lib.pqb_add_params(batch, c_string(sql), len(texts), None, array, None, None, 0)

        conn = lib.pqb_attach(pg)
        cleanup.callback(lib.pqb_detach, conn)
        if lib.pqb_run(conn, batch) != PQB_OK:
            raise BatchError(lib.pqb_error_message(batch).decode(errors="replace"))
