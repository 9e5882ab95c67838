"""With little or degenerate training data, every trained back end must stay near the plain cosine.

The cosine is the best scorer for these vectors, and its EER is about 0.7%.
"""

import numpy as np
import pytest

from dellk.backend.cosine import Cosine
from dellk.backend.plda_training import train_plda
from dellk.backend.projection_training import train_projection
from dellk.backend.shrinkage import shrunk_eigenvalues
from dellk.scoring.metrics import evaluate
from dellk.settings.plda import ProjectionSettings

DIM = 64
CHAINS = {
    "plda": (None, True),
    "pca, plda": ({"pca_dim": 300}, True),
    "lda": ({"lda_dim": 300}, False),
    "lda, plda": ({"lda_dim": 300}, True),
    "whitening": ({"whiten": True}, False),
    "pca, whitening, plda": ({"pca_dim": 300, "whiten": True}, True),
}


def draw(random, speakers, each):
    labels = np.repeat(np.arange(speakers), each)
    return random.standard_normal((speakers, DIM))[labels] + 0.9 * random.standard_normal((len(labels), DIM)), labels


def eer(scorer, vectors, labels):
    pairs = np.triu_indices(len(labels), 1)
    scores = scorer.score(vectors.astype("f4"), vectors.astype("f4"))
    return evaluate(scores[pairs], (labels[:, None] == labels)[pairs])["eer"]


def trained_eer(chain, training, speakers, tests, labels):
    settings, with_plda = CHAINS[chain]
    if settings:
        projection = train_projection(training, speakers, ProjectionSettings(at_most=True, **settings))
        training, tests = projection(training), projection(tests)
    return eer(train_plda(training, speakers) if with_plda else Cosine(), tests, labels)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("count", "size"), [(8, 0), (8, 1e-6), (8, 1e-2), (80, 1e-6)])
def test_columns_that_vary_only_in_new_vectors_are_not_magnified(random, chain, count, size):
    (training, speakers), (tests, labels) = draw(random, 200, 6), draw(random, 80, 6)
    training = np.c_[training, size * random.random((len(training), count))]
    tests = np.c_[tests, np.maximum(random.standard_normal((len(tests), count)) - 0.5, 0)]
    assert trained_eer(chain, training, speakers, tests, labels) < eer(Cosine(), tests, labels) + 1.2


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("speaker_count", "each"), [(3, 4), (3, 100), (8, 10)])
def test_a_few_speakers_do_no_harm(random, chain, speaker_count, each):
    (training, speakers), (tests, labels) = draw(random, speaker_count, each), draw(random, 80, 6)
    assert trained_eer(chain, training, speakers, tests, labels) < eer(Cosine(), tests, labels) + 1.2


@pytest.mark.parametrize("chain", ["plda", "lda", "whitening"])
def test_enough_data_still_removes_a_nuisance(random, chain):
    directions = random.standard_normal((4, DIM))
    parts = [draw(random, count, 6) for count in (200, 60)]
    training, tests = (vectors + random.standard_normal((len(vectors), 4)) @ directions for vectors, _ in parts)
    labels = parts[1][1]
    assert trained_eer(chain, training, parts[0][1], tests, labels) < 0.2 * eer(Cosine(), tests, labels)


def test_eigenvalues_are_shrunk_as_scikit_learn_shrinks_them(random):
    from sklearn.covariance import oas

    vectors = random.standard_normal((30, 12)) * np.linspace(1, 4, 12)
    plain = np.linalg.eigvalsh(np.cov(vectors.T, ddof=0))
    np.testing.assert_allclose(shrunk_eigenvalues(plain, 31, 1), np.linalg.eigvalsh(oas(vectors)[0]))
