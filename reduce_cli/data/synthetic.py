"""The papers' generated tables, at any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reduce_cli.io import Source

BATCH_ROW_COUNT = 100_000

# From the seed, the indices of a batch's rows and the table's length, to the attributes and the target
type RowGenerator = Callable[[int, np.ndarray, int], tuple[np.ndarray, np.ndarray]]


def _create_generators(seed: int, row_indices: np.ndarray, count: int) -> list[np.random.Generator]:
    """One for each quantity, so that a longer table begins with the rows of a shorter one."""
    return np.random.default_rng([seed, 1, int(row_indices[0])]).spawn(count)


def generate_normal_slopes(seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 0]).normal(size=10)


def _generate_normal(seed: int, row_indices: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise makes up half of the target's variance."""
    slopes = generate_normal_slopes(seed)
    draws = _create_generators(seed, row_indices, 1)[0].normal(size=(len(row_indices), len(slopes) + 1))
    x = draws[:, :-1]
    return x, (x * slopes).sum(axis=1) + np.linalg.norm(slopes) * draws[:, -1]


def _generate_waveform(seed: int, row_indices: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Breiman's: a class mixes two of three triangles, which peak at attributes 7, 11 and 15."""
    classes, mixes, noise = _create_generators(seed, row_indices, 3)
    y, mix = classes.integers(3, size=len(row_indices)), mixes.random((len(row_indices), 1))
    attribute = np.arange(1, 22)
    peaks = np.array([(11, 15), (11, 7), (15, 7)])[y]
    first_wave, second_wave = (np.clip(6 - abs(attribute - peak[:, None]), 0, None) for peak in peaks.T)
    return second_wave + mix * (first_wave - second_wave) + noise.normal(size=first_wave.shape), y


def _generate_nine_terms(seed: int, row_indices: np.ndarray, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Colmenares's nine functions of x on an even grid over [0, 25], and their sum. Nothing is random."""
    x = 25 * row_indices / max(row_count - 1, 1)
    terms = [
        4 * x * np.exp(-x / 3),
        np.exp(-np.cos(3 * np.pi * x / 4)),
        x / 2,
        np.cos(np.pi * x / 2),
        np.cos(np.pi * x / 4),
        np.sqrt(x),
        np.exp(np.sin(np.pi * x)),
        0.00756 * x**3,
        -0.169 * x**2,
    ]
    return np.column_stack(terms), np.sum(terms, axis=0)


@dataclass(frozen=True)
class _Experiment:
    generate_rows: RowGenerator
    published_row_count: int


EXPERIMENTS = frozendict(
    {
        "normal": _Experiment(_generate_normal, 100_000),
        "waveform": _Experiment(_generate_waveform, 100_000),
        "nine-terms": _Experiment(_generate_nine_terms, 7_500),
    }
)


def generate_table(name: str, row_count: int | None = None, seed: int = 0) -> Source:
    """Generate the table `name` from `seed`, with features x1, x2, … and the target y.

    By default, `row_count` is that of the paper.
    """
    experiment = EXPERIMENTS[name]
    total_row_count = row_count or experiment.published_row_count

    def iter_batches(end: int) -> Iterator[pa.Table]:
        for start in range(0, end, BATCH_ROW_COUNT):
            x, y = experiment.generate_rows(
                seed, np.arange(start, min(start + BATCH_ROW_COUNT, end)), total_row_count
            )
            yield pa.table({**{f"x{number}": column for number, column in enumerate(x.T, 1)}, "y": y})

    return Source.from_tables(next(iter_batches(1)).schema, iter_batches(total_row_count))
