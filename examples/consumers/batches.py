"""Runs a batch on a connection of psycopg's, psycopg2's or SQLAlchemy's, through ctypes."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from ctypes import CDLL, c_char_p, c_int, c_uint, c_void_p, cast
from functools import cache
from typing import Any

PQB_OK = 0
PQB_MERGE = 2
PQTRANS_IDLE = 0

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
    declare("PQparameterStatus", c_char_p, c_void_p, c_char_p)
    declare("PQtransactionStatus", c_int, c_void_p)
    return lib


def pgconn_of(connection: object) -> int:
    """The address of the PGconn, which only the libpq that made it may be given."""
    driver: Any = connection
    if hasattr(driver, "pgconn"):
        from psycopg import pq

        address, version = driver.pgconn.pgconn_ptr, pq.version()
        is_bundled = pq.__impl__ == "binary"
    else:
        from psycopg2 import _psycopg

        address, version = driver.pgconn_ptr, _psycopg.libpq_version()
        theirs, ours = CDLL(_psycopg.__file__).PQlibVersion, library().PQlibVersion
        is_bundled = cast(theirs, c_void_p).value != cast(ours, c_void_p).value
    if is_bundled or version != library().PQlibVersion():
        raise BatchError("the driver and libpqbatch do not use the same libpq")
    if not address:
        raise BatchError("the connection is closed")
    if library().PQparameterStatus(address, b"client_encoding") != b"UTF8":
        raise BatchError("the connection's client encoding is not UTF8")
    return int(address)


def join_transaction(connection: object) -> int:
    """Gives the PGconn. Drivers send their BEGIN only with a statement, so they get one to run."""
    driver: Any = connection
    is_sqlalchemy = hasattr(driver, "exec_driver_sql")
    pg = pgconn_of(driver.connection.dbapi_connection if is_sqlalchemy else driver)
    harmless = "SHOW client_encoding"  # unlike a query, it takes no snapshot
    is_idle = library().PQtransactionStatus(pg) == PQTRANS_IDLE
    if is_sqlalchemy and (is_idle or not driver.in_transaction()):
        driver.exec_driver_sql(harmless).close()
    elif is_idle:
        with driver.cursor() as cursor:
            cursor.execute(harmless)
    return pg


def c_string(value: object) -> bytes:
    if not isinstance(value, str | int | float):
        raise BatchError(f"a value of type {type(value).__name__} cannot be sent")
    text = str(value)
    if "\0" in text:
        raise BatchError("text with a zero byte in it cannot be sent")
    return text.encode()


def run_batch(connection: object, statements: Iterable[Statement]) -> None:
    """Part of the driver's transaction, as its own statements are. With autocommit it commits."""
    pg = join_transaction(connection)
    lib = library()
    with ExitStack() as cleanup:
        batch = lib.pqb_batch_new(PQB_MERGE)
        cleanup.callback(lib.pqb_batch_free, batch)
        for sql, values in statements:
            texts = [None if value is None else c_string(value) for value in values]
            array = (c_char_p * len(texts))(*texts)
            lib.pqb_add_params(batch, c_string(sql), len(texts), None, array, None, None, 0)

        conn = lib.pqb_attach(pg)
        cleanup.callback(lib.pqb_detach, conn)
        if lib.pqb_run(conn, batch) != PQB_OK:
            raise BatchError(lib.pqb_error_message(batch).decode(errors="replace"))
