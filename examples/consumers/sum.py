"""libpqbatch through ctypes, with no macro and no struct. usage: sum.py [CONNECTION_STRING]"""

import sys
from contextlib import ExitStack
from ctypes import CDLL, POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p

PQB_OK = 0
PQB_MERGE = 2

# It brings libpq along, so libpq's calls are found through it too.
lib = CDLL("libpqbatch.so.1")


def declare(name: str, result: type | None, *arguments: type) -> None:
    function = getattr(lib, name)
    function.restype = result
    function.argtypes = arguments


declare("PQconnectdb", c_void_p, c_char_p)
declare("PQfinish", None, c_void_p)
declare("pqb_attach", c_void_p, c_void_p)
declare("pqb_detach", c_int, c_void_p)
declare("pqb_batch_new", c_void_p, c_uint)
declare("pqb_batch_free", None, c_void_p)
declare("pqb_batch_size", c_size_t, c_void_p)
declare("pqb_add_params", c_int, c_void_p, c_char_p, c_int, *[c_void_p] * 4, c_int)
declare("pqb_run", c_int, c_void_p, c_void_p)
declare("pqb_error_message", c_char_p, c_void_p)
declare("pqb_get_int", c_int, c_void_p, c_size_t, c_size_t, c_size_t, POINTER(c_int64))


def add(batch: int | None, sql: str, *values: object) -> None:
    """A failure is remembered by the batch, and reported by pqb_run."""
    texts = [None if value is None else str(value).encode() for value in values]
    array = (c_char_p * len(texts))(*texts)
    lib.pqb_add_params(batch, sql.encode(), len(texts), None, array, None, None, 0)


def main(connection_string: str) -> None:
    with ExitStack() as cleanup:
        pg = lib.PQconnectdb(connection_string.encode())
        cleanup.callback(lib.PQfinish, pg)
        conn = lib.pqb_attach(pg)
        cleanup.callback(lib.pqb_detach, conn)
        batch = lib.pqb_batch_new(PQB_MERGE)
        cleanup.callback(lib.pqb_batch_free, batch)

        add(batch, "CREATE TEMP TABLE term (n int)")
        for n in range(1, 101):
            add(batch, "INSERT INTO term VALUES ($1)", n)
        add(batch, "SELECT sum(n) FROM term")
        if lib.pqb_run(conn, batch) != PQB_OK:
            sys.exit(lib.pqb_error_message(batch).decode())

        total = c_int64()
        if lib.pqb_get_int(batch, lib.pqb_batch_size(batch) - 1, 0, 0, byref(total)) != PQB_OK:
            sys.exit("the sum is not an integer")
        print(total.value)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
