"""The report's `stratpca` key."""

from reduce_cli.metadata import Document
from reduce_cli.methods.stratpca.components import Components
from reduce_cli.methods.stratpca.sampler import StratifiedPcaSampler, StratifiedSample
from reduce_cli.methods.stratpca.strata import Strata
from reduce_cli.transforms import PcaBasis, serialize_transforms


def describe_strata(strata: Strata, sampler: StratifiedPcaSampler, sample: StratifiedSample) -> Document:
    """Describe each of `strata` in the input, and in the `sample` that `sampler` drew."""
    groups = zip(sampler.indices_by_stratum, sample.indices_by_stratum, strict=True)
    entries = [
        {**strata.describe_stratum(index), "rows": len(candidates), "sampled": len(drawn)}
        for index, (candidates, drawn) in enumerate(groups)
    ]
    if (population := sampler.population) is None:
        return {"strata": entries}
    for entry, row_count, spectrum, test in zip(
        entries, population.row_counts, population.spectra, sample.tests, strict=True
    ):
        entry |= {
            "rows": int(row_count),
            "k1": test.k1,
            "eigenvalues": spectrum.eigenvalues.tolist(),
            "sample_eigenvalues": test.spectrum.eigenvalues.tolist(),
            "explained_variance": spectrum.compute_explained_variance(test.k1),
            "sample_explained_variance": test.spectrum.compute_explained_variance(test.k1),
            "passed": test.has_passed,
            "redraws": test.redraw_count,
        }
    return {
        "strata": entries,
        "redraws": sum(test.redraw_count for test in sample.tests),
        "table_eigenvalues": population.table_spectrum.eigenvalues.tolist(),
    }


def describe_components(components: Components, basis: PcaBasis, k1: int) -> Document:
    """Describe all `components`, and the `basis` of those that were kept, of which `k1` are leading."""
    names, eigenvalues = components.basis.names, components.spectrum.eigenvalues
    kept_indices = [names.index(name) for name in basis.names]
    k1 = min(k1, len(kept_indices))
    return {
        "k1": k1,
        "k2": len(kept_indices) - k1,
        "k": len(kept_indices),
        "eigenvalues": eigenvalues.tolist(),
        "explained_variance": float(eigenvalues[kept_indices].sum() / (eigenvalues.sum() or 1)),
        "correlations": dict(zip(names, components.correlations.tolist(), strict=True)),
        "basis": serialize_transforms([basis])[0],
    }
