"""The figures that the papers print."""

from dataclasses import dataclass

from benchmarks.reductions import Job

ALPHAS = (0.01, 0.02, 0.05)
TEST_ROW_COUNT = 200_000  # of a generated table


@dataclass(frozen=True)
class PublishedCase:
    """One experiment of Vucetic and Obradovic. Each tuple has a value for each of `ALPHAS`.

    Attributes:
        title: Its heading.
        table: Its table, as `load_case` names it.
        model_name: Its model, as `MODELS` names it.
        flags: The same model, as `reduce` takes it.
        bytes_per_row: The size of the original, which `rates` are against.
        row_counts: The rows that were kept.
        densities: M_j.
        kilobytes: The sizes of the files.
        rates: The compression rates.
        losses: The measured losses, where the paper has them.
    """

    title: str
    table: str
    model_name: str
    flags: str
    bytes_per_row: float
    row_counts: tuple[int, ...]
    densities: tuple[int, ...]
    kilobytes: tuple[int, ...]
    rates: tuple[int, ...]
    losses: tuple[float | None, ...] = (None, None, None)

    def create_job(self, alpha: float, seed: int, flags: str, table: str | None = None) -> Job:
        """Create the run at `alpha` and `seed`, with further `flags`, and by default on its own `table`."""
        return Job(
            table or self.table,
            alpha,
            seed,
            f"{self.flags} {flags}",
            test_row_count=TEST_ROW_COUNT,
            model_names=(self.model_name,),
        )


CASES = frozendict(
    {
        "normal-linear": PublishedCase(
            "Table 1: normal, least squares",
            table="normal",
            model_name="linear",
            flags="--learner linear",
            bytes_per_row=88,
            row_counts=(1_900, 1_120, 420),
            densities=(10, 8, 5),
            kilobytes=(13, 10, 8),
            rates=(680, 880, 1_100),
            losses=(0.007, 0.009, 0.033),
        ),
        "normal-mlp": PublishedCase(
            "Table 1: normal, 3 hidden units",
            table="normal",
            model_name="mlp-3",
            flags="--learner mlp --param hidden=3",
            bytes_per_row=88,
            row_counts=(4_220, 2_250, 1_020),
            densities=(8, 6, 4),
            kilobytes=(25, 19, 14),
            rates=(350, 460, 630),
        ),
        "waveform-mlp": PublishedCase(
            "Table 2: waveform, 5 hidden units",
            table="waveform",
            model_name="mlp",
            flags="--learner mlp",
            bytes_per_row=176,
            row_counts=(19_670, 10_640, 4_580),
            densities=(8, 6, 4),
            kilobytes=(186, 89, 33),
            rates=(95, 200, 530),
        ),
        "covertype-mlp": PublishedCase(
            "Table 3: Covertype, 5 hidden units",
            table="covertype21",
            model_name="mlp",
            # With a fixed memory limit, the result is the same on every machine.
            flags="--learner mlp --memory 4GB",
            bytes_per_row=75.2e6 / 581_012,
            row_counts=(6_860, 3_690, 1_680),
            densities=(8, 6, 4),
            kilobytes=(26, 14, 6),
            rates=(2_890, 5_370, 12_500),
        ),
    }
)


@dataclass(frozen=True)
class PublishedSampling:
    """One row of Colmenares's Table 1, with the keywords of `reduce_cli.stratpca` that reproduce it."""

    title: str
    keywords: frozendict[str, str | float]
    variable_count: int
    mean_rmse: float
    rmse_deviation: float


SAMPLE_SIZES = (250, 500, 800, 1_600, 2_000, 3_000, 4_500)
SAMPLINGS = frozendict(
    random=PublishedSampling("Random", frozendict(sampling="random"), 9, 0.627, 0.284),
    stratified=PublishedSampling("Stratified", frozendict(sampling="stratified"), 9, 0.395, 0.111),
    kaiser=PublishedSampling("Stratified/PCA, λ > 1", frozendict(eigenvalue=1.0), 5, 0.619, 0.163),
    jolliffe=PublishedSampling("Stratified/PCA, λ > 0.7", frozendict(eigenvalue=0.7), 7, 0.566, 0.127),
)
