"""Fuzzes the decoder under caps on memory and CPU time: `python -m tests.rdz.fuzz MUTATIONS_PER_FILE`.

Each golden file is mutated and given a valid checksum. It must decode to a valid table or raise InputError.
"""

import faulthandler
import io
import random
import resource
import signal
import sys
from pathlib import Path

from reduce_cli import rdz
from reduce_cli.errors import InputError
from reduce_cli.rdz.v2.context.runner import load_compiled_kernel
from tests.rdz.support import append_checksum, decode_table, encode_table, generate_quantized

MAX_DATA_BYTES = 3 * 2**30  # includes the address space that Arrow's allocator reserves
MAX_CPU_SECONDS_PER_FILE = 20
TIMEOUT_SECONDS = 60  # for one file or for the exit, since a deadlock takes no CPU time


def mutate_body(body, rng):
    body = bytearray(body)
    for _ in range(rng.choice([1, 1, 2, 8])):
        index = 4 + int(
            (len(body) - 4) * rng.random() ** rng.choice([1, 3])
        )  # the structure is near the start
        body[index] = rng.choice([body[index] ^ 1 << rng.randrange(8), rng.randrange(256), 0, 255])
    return bytes(body if rng.random() < 0.9 else body[: rng.randrange(len(body))])


def is_refused(data):
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS_PER_FILE)  # its signal ends the process
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
    try:
        reader = rdz.Reader(io.BytesIO(data))
        tables = list(reader.iter_tables())
    except InputError as error:
        assert "\n" not in str(error)
        return True
    assert sum(table.num_rows for table in tables) == reader.row_count
    for table in tables:
        table.validate()
    return False


def main(mutation_count):
    load_compiled_kernel()
    decode_table(encode_table(generate_quantized(9)))  # compiles the kernel outside the caps
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    results = []
    for path in sorted(Path(__file__).parents[1].glob("golden/v*/*.rdz")):
        rng, body = random.Random(path.stem), path.read_bytes()[:-4]
        results += [is_refused(append_checksum(mutate_body(body, rng))) for _ in range(mutation_count)]
    print(f"{len(results)} files, {sum(results)} refused")


if __name__ == "__main__":
    main(int(sys.argv[1]))
