import math
import statistics

import numpy as np
import pytest

from dellk.errors import BadEntry, DellkError
from dellk.extractors.pooling import Pooling
from dellk.io.store.stages import open_stage, save_stage


def test_a_vector_is_the_means_and_log_deviations(random):
    utterances = [(1000 + random.standard_normal((length, 3)) * [0.01, 1, 50]).astype("f4") for length in (2, 7, 5000)]
    save_stage("pooled", Pooling())
    vectors = open_stage("pooled", Pooling).stage.extract(utterances)
    assert vectors.dtype == np.float32
    for vector, frames in zip(vectors, utterances, strict=True):
        columns = frames.T.tolist()
        wanted = [*map(statistics.fmean, columns), *(math.log(statistics.pstdev(column)) for column in columns)]
        np.testing.assert_allclose(vector, wanted, rtol=1e-6, atol=1e-6)


def test_a_constant_column_stays_finite():
    assert np.isfinite(Pooling().extract([np.ones((5, 2), "f4")])).all()


def test_unusable_features_are_refused():
    with pytest.raises(BadEntry, match="fewer than two frames"):
        Pooling().extract([np.ones((1, 2), "f4")])
    with pytest.raises(DellkError, match="dimension 2 and others 3"):
        Pooling().extract([np.ones((4, 2), "f4"), np.ones((4, 3), "f4")])
