import io

import numpy as np
import pandas as pd
import pytest

from reduce_cli.data.synthetic import BATCH_ROW_COUNT, generate_table


def test_normal_table_extends_shorter_one_and_is_half_noise():
    frame = generate_table("normal", BATCH_ROW_COUNT + 10).read_table().to_pandas()
    assert frame[:50].equals(generate_table("normal", 50).read_table().to_pandas())
    assert frame.x1.is_unique
    assert frame.corr().y.drop("y").pow(2).sum() == pytest.approx(0.5, abs=0.02)


def test_waveform_classes_mix_two_triangles():
    means = generate_table("waveform", 30_000).read_table().to_pandas().groupby("y").mean()
    expected = np.array([[1, 4, 4], [4, 4, 1], [3, 2, 3]])
    assert means[["x7", "x11", "x15"]].to_numpy() == pytest.approx(expected, abs=0.1)


def test_nine_terms_has_published_shape_and_range(reduce):
    frame = pd.read_csv(io.BytesIO(reduce("generate", "nine-terms").stdout))
    assert frame.shape == (7_500, 10)
    assert (frame.y.min(), frame.y.max()) == pytest.approx((-1.5, 33.8), abs=0.05)
