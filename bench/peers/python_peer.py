"""What the Python peers share. bench/harness/peer.c describes the talk with the benchmark."""

import string
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

PAYLOADS = [letter * 100 for letter in string.ascii_lowercase]

Arguments = list[tuple[int] | tuple[int, str]]


class Tally(NamedTuple):
    affected: int
    checksum: int = 0


def tally_rows(rows: Iterable[Sequence[Any]]) -> Tally:
    sums = [key + len(payload) + ord(payload[-1]) for key, payload in rows]
    return Tally(len(sums), sum(sums))


def serve(read: Callable[[Arguments], Tally], write: Callable[[Arguments], Tally]) -> None:
    for line in sys.stdin:
        shape, *words = line.split()
        keys = [int(word) for word in words]
        start = time.perf_counter_ns()
        if shape == "lookup":
            tally = read([(key,) for key in keys])
        else:
            tally = write([(key, PAYLOADS[key % len(PAYLOADS)]) for key in keys])
        print(time.perf_counter_ns() - start, *tally, flush=True)
