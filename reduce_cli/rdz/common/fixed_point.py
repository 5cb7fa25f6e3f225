"""Logarithms and probabilities in integers, so that every platform computes the same ones."""

import numpy as np

PROBABILITY_ONE = 1 << 16
LOGIT_UNIT = 256  # a logit is log2 of the odds, in this many steps a bit
MAX_LOGIT = 16 * LOGIT_UNIT


def _compute_mantissa_logs() -> np.ndarray:
    """Compute 65536 * log2(1 + i / 4096), a bit at a time by repeated squaring."""
    values = np.arange(4096, 8192, dtype=np.int64) << 18
    logs = np.zeros_like(values)
    for _ in range(16):
        values = values * values >> 30
        carry = values >> 31
        logs, values = 2 * logs + carry, values >> carry
    return logs


def _compute_negative_powers() -> np.ndarray:
    """Compute 2**30 * 2**(-i / 256) for i up to MAX_LOGIT."""
    powers = [1 << 30]
    for _ in range(MAX_LOGIT):
        powers.append(powers[-1] * 4283353945 >> 32)
    return np.array(powers, np.int64)


_MANTISSA_LOGS = _compute_mantissa_logs()
NEGATIVE_POWERS = _compute_negative_powers()
_UPPER_HALF = np.minimum((PROBABILITY_ONE << 30) // ((1 << 30) + NEGATIVE_POWERS), PROBABILITY_ONE - 1)
SIGMOID = np.concatenate([PROBABILITY_ONE - _UPPER_HALF[:0:-1], _UPPER_HALF])

# Student's t with 5 degrees of freedom, in sixteenths of its scale from -32 to 32.
T_DENSITY = np.array([(5120**3 << 30) // (5120 + odd * odd) ** 3 + 1 for odd in range(-1023, 1024, 2)])
T_CUMULATIVE = np.concatenate([[0], np.cumsum(T_DENSITY)]) << 12
QUARTER_POWERS = (1024, 861, 724, 609)  # 1024 * 2**(-i / 4)


def compute_log_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Compute 65536 * log2(numerator / denominator), for integers from 1 to 2**53."""
    # Such integers convert to doubles exactly, which is the quick way to their leading 13 bits.
    numerator, denominator = (
        numerator.astype(np.float64).view(np.int64),
        denominator.astype(np.float64).view(np.int64),
    )
    fraction = _MANTISSA_LOGS.take(numerator >> 40 & 4095) - _MANTISSA_LOGS.take(denominator >> 40 & 4095)
    return ((numerator >> 52) - (denominator >> 52) << 16) + fraction


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Convert `logits` to probabilities."""
    return SIGMOID.take(logits + MAX_LOGIT, mode="clip")
