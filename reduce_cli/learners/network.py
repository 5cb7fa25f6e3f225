"""A network with one tanh layer, trained to convergence.

A margin is only as good as its reference, and scikit-learn's network lands in a different minimum for each
seed. Restarts on a few rows, whitened inputs and single precision make a steady fit affordable.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize

RESTART_COUNT = 4
RESTART_ROW_COUNT = 4_000  # enough to tell a good minimum from a poor one
ROW_GROWTH = 6  # the best start is refined on this many times more rows, until all are used
FULL_BUDGET_ROW_COUNT = 30_000  # on more rows the minimum has hardly moved, so fewer steps reach it
OUTER_DECAY = 0.1  # relative to that of the inner weights
CHUNK_ROW_COUNT = 4_096  # their activations stay in the cache
WHITENING_ROW_COUNT, WHITENING_RIDGE = 50_000, 0.02


@dataclass(frozen=True)
class Network:
    inner: np.ndarray  # hidden × (inputs + 1)
    outer: np.ndarray  # outputs × (hidden + 1)

    def compute_activations(self, inputs: np.ndarray) -> np.ndarray:
        return np.tanh(inputs @ self.inner[:, :-1].T + self.inner[:, -1])

    def compute_scores(self, inputs: np.ndarray) -> np.ndarray:
        return self.compute_activations(inputs) @ self.outer[:, :-1].T + self.outer[:, -1]

    def compute_decay_gradient(self) -> np.ndarray:
        """Compute the gradient of the penalty, in the order of the weights. Biases are not penalized."""
        inner, outer = self.inner.copy(), OUTER_DECAY * self.outer
        inner[:, -1] = outer[:, -1] = 0
        return np.concatenate([inner.ravel(), outer.ravel()])


def compute_softmax(scores: np.ndarray, axis: int = 1) -> np.ndarray:
    probabilities = np.exp(scores - scores.max(axis=axis, keepdims=True))
    probabilities /= probabilities.sum(axis=axis, keepdims=True)
    return probabilities


class _Objective:
    """Negative log posterior for each row, over weights that act on whitened inputs."""

    def __init__(
        self, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray, hidden_count: int, weight_decay: float
    ) -> None:
        sample = inputs[:: max(1, len(inputs) // WHITENING_ROW_COUNT)]
        covariance = np.atleast_2d(np.cov(sample, rowvar=False, bias=True))
        variances, axes = np.linalg.eigh(covariance)
        self.whitening = axes / np.sqrt(np.maximum(variances, 0) + WHITENING_RIDGE)
        self.center = sample.mean(axis=0)
        self.hidden_count, self.weight_decay, self.output_count = hidden_count, weight_decay, y.shape[1]
        self.chunks = []
        for start in range(0, len(inputs), CHUNK_ROW_COUNT):
            chunk = slice(start, start + CHUNK_ROW_COUNT)
            whitened = np.vstack(
                [((inputs[chunk] - self.center) @ self.whitening).T, np.ones(len(inputs[chunk]))]
            )
            parts = (whitened, y[chunk].T, weights[chunk])
            self.chunks.append([np.ascontiguousarray(part, np.float32) for part in parts])

    def split_layers(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inner_size = self.hidden_count * (len(self.center) + 1)
        return theta[:inner_size].reshape(self.hidden_count, -1), theta[inner_size:].reshape(
            self.output_count, -1
        )

    def draw_start(self, rng: np.random.Generator) -> np.ndarray:
        input_count = len(self.center) + 1
        inner = rng.normal(scale=0.7 / np.sqrt(input_count), size=self.hidden_count * input_count)
        return np.concatenate(
            [inner, rng.normal(scale=0.3, size=self.output_count * (self.hidden_count + 1))]
        )

    def build_network(self, theta: np.ndarray) -> Network:
        inner, outer = self.split_layers(theta)
        slopes = inner[:, :-1] @ self.whitening.T
        return Network(np.column_stack([slopes, inner[:, -1] - slopes @ self.center]), outer)

    def __call__(self, theta: np.ndarray, row_count: int) -> tuple[float, np.ndarray]:
        inner, outer = self.split_layers(theta)
        inner32, outer32 = self.split_layers(theta.astype(np.float32))
        gradient = np.zeros_like(theta)
        inner_gradient, outer_gradient = self.split_layers(gradient)
        loss = total_weight = 0.0
        for inputs, y, weights in self.chunks[: -(-row_count // CHUNK_ROW_COUNT)]:
            activations = np.tanh(inner32 @ inputs)
            scores = outer32[:, :-1] @ activations + outer32[:, -1:]
            if self.output_count == 1:
                error = scores - y
                row_losses = error[0] ** 2
            else:
                probabilities = compute_softmax(scores, axis=0)
                error = probabilities - y
                row_losses = -np.log((probabilities * y).sum(axis=0) + 1e-30)
            loss += float((row_losses * weights).sum(dtype=np.float64))
            total_weight += float(weights.sum())
            error *= weights
            outer_gradient[:, :-1] += error @ activations.T
            outer_gradient[:, -1] += error.sum(axis=1)
            inner_gradient += ((outer32[:, :-1].T @ error) * (1 - activations * activations)) @ inputs.T
        loss, gradient = loss / (total_weight or 1.0), gradient / (total_weight or 1.0)
        if self.output_count == 1:
            # With the noise level profiled out, the same prior suits noisy and exact targets.
            loss, gradient = 0.5 * np.log(loss + 1e-7), gradient / (loss + 1e-7)
        inner_gradient, outer_gradient = self.split_layers(gradient)
        slopes, strength = inner[:, :-1] @ self.whitening.T, self.weight_decay / (total_weight or 1.0)
        inner_gradient[:, :-1] += strength * slopes @ self.whitening
        outer_gradient[:, :-1] += OUTER_DECAY * strength * outer[:, :-1]
        return loss + strength * ((slopes**2).sum() + OUTER_DECAY * (outer[:, :-1] ** 2).sum()) / 2, gradient

    def minimize_loss(self, theta: np.ndarray, row_count: int, max_steps: int) -> tuple[float, np.ndarray]:
        options = {"maxiter": max_steps, "maxcor": 25, "ftol": 1e-8, "gtol": 1e-6}
        result = minimize(self, theta, args=(row_count,), jac=True, method="L-BFGS-B", options=options)
        return result.fun, result.x


def train_network(
    inputs: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    hidden_count: int,
    weight_decay: float,
    max_steps: int,
    seed: int,
) -> Network:
    """Train a network by L-BFGS.

    Args:
        inputs: The design matrix, of shape (row_count, input_count).
        y: One standardized column, or one-hot classes.
        weights: The weight of each row.
        hidden_count: The number of hidden units.
        weight_decay: The L2 penalty, against the sum of the rows' losses.
        max_steps: The iteration limit of one descent.
        seed: Seeds the starting points and the order of the rows.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(inputs))
    objective = _Objective(inputs[order], y[order], weights[order], hidden_count, weight_decay)
    row_count = RESTART_ROW_COUNT
    starts = [
        objective.minimize_loss(objective.draw_start(rng), row_count, max_steps // 2)[1]
        for _ in range(RESTART_COUNT)
    ]
    theta = min(starts, key=lambda start: objective(start, row_count * ROW_GROWTH**2)[0])
    while True:
        row_count *= ROW_GROWTH
        budget = max(
            max_steps // 6, min(max_steps, max_steps * FULL_BUDGET_ROW_COUNT // min(row_count, len(inputs)))
        )
        theta = objective.minimize_loss(theta, row_count, budget)[1]
        if row_count >= len(inputs):
            return objective.build_network(theta)
