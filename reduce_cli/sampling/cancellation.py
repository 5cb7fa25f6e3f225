"""Picks one candidate from each stratum so that their gradients cancel."""

import numpy as np

MAX_PARAMETER_COUNT = 1_500  # whitening more would cost more than the fits
PASS_COUNT = 2
MAX_BATCH_COUNT = 500  # per pass; by then the sum is at its floor
CHUNK_ROW_COUNT = 4_000  # their gradients stay in the cache


def limit_candidates(candidates: np.ndarray, parameter_count: int, max_cell_count: int) -> np.ndarray:
    """Keep the columns of `candidates` whose gradients fit in `max_cell_count` cells; at least one."""
    count = (
        max_cell_count // (len(candidates) * parameter_count) if parameter_count <= MAX_PARAMETER_COUNT else 1
    )
    return candidates[:, : max(1, count)]


def compute_whitening(gradients: np.ndarray, ridge: float) -> np.ndarray:
    """Compute the matrix that whitens `gradients`, with a relative `ridge` for faint directions."""
    gradients = gradients.astype(float)
    variances, axes = np.linalg.eigh(gradients.T @ gradients / len(gradients))
    return axes / np.sqrt(np.maximum(variances, 0) + ridge * variances.mean() + 1e-30)


def cancel_vectors(vectors: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Improve `picks`, one of each stratum's `vectors`, by coordinate descent on the length of their sum.

    `vectors` has the shape (stratum_count, candidate_count, parameter_count).
    """
    stratum_count, picks = len(vectors), picks.copy()
    total = vectors[np.arange(stratum_count), picks].sum(axis=0)
    squared_lengths = np.einsum("scp,scp->sc", vectors, vectors)
    batch_size = int(np.clip(min(stratum_count // 200, vectors.shape[2] // 16), 1, 16))
    for _ in range(PASS_COUNT):
        visited = rng.permutation(stratum_count)[: MAX_BATCH_COUNT * batch_size]
        for batch in np.array_split(visited, len(visited) // batch_size):
            picked = vectors[batch, picks[batch]]
            products = (vectors[batch] @ (total - picked)[:, :, None])[:, :, 0]
            picks[batch] = best = (2 * products + squared_lengths[batch]).argmin(axis=1)
            total -= picked.sum(axis=0)
            total += vectors[batch, best].sum(axis=0)
    return picks


def multiply_outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute the flattened outer product of each row of `left` with that of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def append_intercept(inputs: np.ndarray) -> np.ndarray:
    """Append a column of ones to `inputs`."""
    return np.hstack([inputs, np.ones((len(inputs), 1), inputs.dtype)])


def split_chunks(candidates: np.ndarray) -> list[slice]:
    """Split the strata of `candidates` into ranges of about `CHUNK_ROW_COUNT` candidates."""
    step = max(1, CHUNK_ROW_COUNT // candidates.shape[1])
    return [slice(start, start + step) for start in range(0, len(candidates), step)]
