import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.synthesis import pike, pike_peaks, pike_table, tables
from maldiscope.synthesis.tables import HELD_OUT, TRAINING

RNG = np.random.default_rng(0)


def equation_10(A, B, t):
    place = np.arange(A.shape[1])
    return A @ np.exp(-((place[:, None] - place) ** 2) / (8 * t)) @ B.T / (2 * np.sqrt(2 * np.pi * t))


def normalised(A, B, t=8):
    return equation_10(A, B, t) / np.sqrt(np.outer(*(np.diag(equation_10(X, X, t)) for X in (A, B))))


def sparse(rows, bins=120):
    return RNG.random((rows, bins)) * (RNG.random((rows, bins)) < 0.2)


@pytest.mark.parametrize("t", [0.05, 1, 4, 8, 3_000])
@pytest.mark.parametrize("bins", [1, 61, 400])
def test_equals_the_double_sum(t, bins):
    A, B = RNG.random((4, bins)), RNG.normal(size=(3, bins))
    assert_allclose(pike(A, B, t, normalise=False), equation_10(A, B, t), atol=1e-11)
    assert_allclose(pike(A.astype("f4"), B.astype("f4"), t), normalised(A, B, t), atol=2e-5)


def test_two_lone_peaks_by_hand_and_the_ends_do_not_meet():
    first, ninth, last = np.eye(200)[[0, 8, -1]]
    assert pike(first.astype("f4"), 5 * ninth) == pytest.approx(np.exp(-1))
    assert pike(first, ninth, t=4) == pytest.approx(np.exp(-(8**2) / (4 * 8)))  # the released code at t = 8
    assert pike(first, last) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("normalise", [True, False])
def test_peak_lists_in_daltons_agree_with_bins(normalise):
    X = sparse(5)
    lists = [RNG.permutation([(2_000 + 3 * i, row[i]) for i in np.flatnonzero(row)]) for row in X]
    expected = pike(X[:2], X, normalise=normalise) / (1 if normalise else 3)
    assert_allclose(pike_peaks(lists[:2], lists, t=72, normalise=normalise), expected, atol=1e-12)


def test_scikit_learn_takes_it_as_a_kernel_that_forgives_shifts():
    train, test, y = np.eye(100)[[20, 22, 70, 72]], np.eye(100)[[21, 73]], [0, 0, 1, 1]
    assert SVC(kernel=pike).fit(train, y).predict(test).tolist() == [0, 1]
    assert KernelRidge(1e-3, kernel=pike).fit(train, y).predict(test) == pytest.approx([0, 1], abs=0.05)
    peaks = [[(place, 1.0)] for place in (20, 22, 70, 72)]
    assert SVC(kernel=pike_peaks).fit(peaks, y).predict([[(21, 1), (40, 0.1)], [(73, 2)]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pike(np.ones(5), np.ones(6)), "same bins"),
        (lambda: pike([[1, 2], [0, 0]]), "Spectrum 2 is empty"),
        (lambda: pike([1, np.nan]), "missing"),
        (lambda: pike([1, 2], t=0), "bandwidth"),
        (lambda: pike_peaks([[(1, 1)], []]), "Spectrum 2 is empty"),
        (lambda: pike_peaks([(1, 1), (2, 1)]), "sequence of peak lists"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("rows", [25, 300])
def test_the_table_equals_the_papers_equations_pair_by_pair(rows, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK", 16)
    training, held, synthetic = sparse(40), sparse(30), sparse(rows) * np.linspace(0.2, 1, 120)
    table = pike_table(synthetic, training, held)

    def pairs(X):
        return normalised(X, X)[~np.eye(len(X), dtype=bool)]

    def mmd2(A, B):
        return pairs(A).mean() + pairs(B).mean() - 2 * normalised(A, B).mean()

    across = normalised(synthetic, training)
    expected = {
        "pike_pairs": across.mean(),
        "pike_all": across.mean() / np.sqrt(normalised(training, training).mean()),
        "mmd2": mmd2(synthetic, held),
        "mmd2_training": mmd2(synthetic, training),
        "cd": 1 - pairs(synthetic).mean(),
        "cd_sd": pairs(synthetic).std(),
        "nd": 1 - across.max(axis=1).mean(),
        "nd_sd": across.max(axis=1).std(),
    }
    assert table.loc["synthetic", list(expected)].to_dict() == pytest.approx(expected, abs=2e-5)
    assert table.loc[TRAINING, "nd"] == pytest.approx(1 - pairs(training).reshape(40, -1).max(1).mean(), 1e-4)


def test_copies_are_found_when_scaled_or_noisy_and_new_spectra_are_not(cohort, held):
    own = (cohort.facts["species"] == "Escherichia coli").to_numpy()
    training, new = cohort.X[own & ~held], cohort.X[own & held]
    noisy = 3 * training[:7] * RNG.normal(1, 0.03, (7, 500))
    table = pike_table(np.concatenate([noisy, training[10:13], new]), training, new)
    assert table.loc[[HELD_OUT, "synthetic"], "copies"].tolist() == [0, 10]


def test_the_table_holds_no_square_matrix():
    X = RNG.random((12_000, 16), np.float32)
    tracemalloc.start()
    pike_table(X, X[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 8


def test_one_spectrum_makes_no_table():
    with pytest.raises(NotEnoughDataError, match="'synthetic' has 1"):
        pike_table(sparse(1), sparse(5))


def test_without_torch_pike_works_and_a_generator_names_the_extra():
    code = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from maldiscope.synthesis import VAE, pike_table
print(len(pike_table([[1, 2], [2, 1]], [[1, 0], [0, 1]])))
VAE.fit(None)
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout == "2\n"
    assert "needs the extra 'deep'" in ran.stderr
