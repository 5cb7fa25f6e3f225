"""Generated tables. Each function draws `row_count` rows from `rng`, with the target in the column y."""

import numpy as np
import pandas as pd

ROWS_PER_SITE = 25


def generate_nonlinear(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """A nonlinear target of five features, and one irrelevant feature."""
    x = rng.standard_normal((row_count, 6))
    return _create_frame(x, _compute_signal(x) + rng.standard_normal(row_count))


def generate_heavy_tails(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Skewed and correlated features, and errors from Student's t with three degrees of freedom."""
    x = rng.standard_normal((row_count, 6)) + 0.6 * rng.standard_normal((row_count, 1))
    x[:, 4] = np.exp(0.6 * x[:, 4])
    signal = x[:, :5] @ rng.uniform(0.3, 1, 5) + 0.3 * _compute_signal(x)
    return _create_frame(x, signal + rng.standard_t(3, row_count))


def generate_grouped(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Consecutive rows share a site, its offset and two features. So later rows are of other sites."""
    site = np.arange(row_count) // ROWS_PER_SITE
    x, by_site = rng.standard_normal((row_count, 6)), rng.standard_normal((site[-1] + 1, 3))[site]
    x[:, [0, 5]] = by_site[:, :2]
    y = _compute_signal(x) + 0.5 * by_site[:, 2] + rng.standard_normal(row_count)
    return _create_frame(x, y, site=rng.permutation(site[-1] + 1)[site])


def generate_churn(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Two imbalanced classes, from numbers with missing values, a zero-inflated count and a category."""
    x, plan = rng.standard_normal((row_count, 5)), rng.integers(12, size=row_count)
    calls = rng.poisson(3, row_count) * (rng.random(row_count) < 0.25)
    odds = np.exp(_compute_signal(x) + rng.normal(0, 0.6, 12)[plan] + 0.25 * calls - 2.5)
    x[rng.random(row_count) < 0.1, 1] = np.nan
    y = (rng.random(row_count) < odds / (1 + odds)).astype(int)
    return _create_frame(x, y, calls=calls, plan=_label_codes("plan ", plan))


def generate_failures(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Poisson failures per unit of `exposure`, which is the weight. About half of the rows have none."""
    x, model = rng.standard_normal((row_count, 6)), rng.integers(10, size=row_count)
    exposure = rng.integers(2, 13, row_count) / 12
    rate = np.exp(0.5 * np.clip(_compute_signal(x), -4, 5) + rng.normal(0, 0.3, 10)[model] - 0.5)
    y = rng.poisson(rate * exposure) / exposure
    return _create_frame(x, y, model=_label_codes("model ", model), exposure=exposure)


def generate_additive(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """A sum of terms of one feature each, so that a tree ensemble's learning curve flattens."""
    x = rng.standard_normal((10, row_count))
    signal = np.sin(1.5 * x[0]) + 0.6 * np.tanh(x[1]) + (x[2] > 0.5) + np.abs(x[3]) + 0.5 * x[4]
    return _create_frame(x.T, signal + rng.standard_normal(row_count))


def generate_wide(rng: np.random.Generator, row_count: int, feature_count: int = 2_000) -> pd.DataFrame:
    """A linear target of `feature_count` features, whose slopes fall as 1, 1/2, 1/3, …"""
    x = rng.standard_normal((row_count, feature_count)).round(4)
    return _create_frame(x, x @ (1 / np.arange(1, feature_count + 1)) + rng.standard_normal(row_count))


def generate_text(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Four text features, with 5 to 5,000 categories, and three numeric ones."""
    x = rng.standard_normal((row_count, 3)).round(3)
    y, columns = x.sum(axis=1) + rng.standard_normal(row_count), {}
    for category_count in (5, 20, 80, 5_000):
        labels = np.array([f"{rng.bytes(6).hex()} street, unit {code}" for code in range(category_count)])
        codes = (category_count * rng.random(row_count) ** 2).astype(int)
        columns[f"text{category_count}"] = labels[codes]
        y += rng.normal(0, category_count**-0.25, category_count)[codes]
    return _create_frame(x, y.round(3), **columns)


def generate_rents(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """A price from area, age, floor, kind and the distances to three centres, with multiplicative noise."""
    location, centres = rng.normal(0, 4, (row_count, 2)).round(3), rng.normal(0, 3, (3, 2))
    area, age = rng.lognormal(4.1, 0.4, row_count).round(1), rng.integers(120, size=row_count)
    floor, kind = rng.geometric(0.3, row_count) - 1, rng.choice(8, row_count, p=np.arange(1, 9) / 36)
    proximity = np.exp(-np.linalg.norm(location[:, None] - centres, axis=2) / 2).sum(axis=1)
    log_price = 0.8 * np.log(area) + proximity + 0.2 * np.cos(age / 20) + 0.03 * floor * (age < 50)
    y = (30 * np.exp(log_price + rng.normal(0, 0.15, 8)[kind] + rng.normal(0, 0.15, row_count))).round()
    rooms = rng.poisson(area / 25) + 1
    return _create_frame(
        location, y, area=area, age=age, floor=floor, rooms=rooms, kind=_label_codes("kind ", kind)
    )


def generate_loans(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Defaults, from a credit score with missing values, debt against income, arrears, term and purpose."""
    solvency, income = rng.standard_normal(row_count), rng.lognormal(10.6, 0.5, row_count).round(-2)
    amount, term = (income * rng.beta(2, 6, row_count)).round(-1), rng.choice([12, 36, 60], row_count)
    score = (680 + 45 * solvency + rng.normal(0, 25, row_count)).round()
    arrears = rng.poisson(np.exp(-1 - solvency))
    purpose, debt_ratio = rng.integers(14, size=row_count), amount / income * 36 / term
    log_odds = -2.6 - solvency + 2 * np.minimum(debt_ratio, 1) + (term == 60) * (solvency < 0)
    y = (log_odds + rng.normal(0, 0.4, 14)[purpose] + rng.logistic(size=row_count) > 0).astype(int)
    score[rng.random(row_count) < 0.08] = np.nan
    x = np.column_stack([income, amount, score, rng.gamma(2, 4, row_count).round(1)])
    return _create_frame(x, y, term=term, arrears=arrears, purpose=_label_codes("p", purpose))


def _create_frame(x: np.ndarray, y: np.ndarray, **columns: object) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(**columns, y=y)


def _label_codes(prefix: str, codes: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(np.char.add(prefix, codes.astype(str)), "str")


def _compute_signal(x: np.ndarray) -> np.ndarray:
    return np.sin(1.5 * x[:, 0]) + 0.6 * x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + 0.5 * x[:, 4]
