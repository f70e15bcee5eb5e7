"""The networks alone, on problems whose answer is known."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from maldiscope.learning.training import Rows, Schedule, seeded, train  # noqa: E402
from maldiscope.synthesis import pike  # noqa: E402
from maldiscope.synthesis.networks import build  # noqa: E402
from maldiscope.synthesis.settings import Settings  # noqa: E402


def drawn_after_training(settings, X, labels, epochs, count):
    network = build(settings, X.shape[1], 2)
    schedule = Schedule(epochs, settings.batch_size, anneal=True)
    train(network, network.objectives(settings.learning_rate), Rows((X, labels)), schedule=schedule, jobs=1)
    with seeded(0), torch.no_grad():
        return network.draw(torch.arange(2).repeat_interleave(count)).numpy().reshape(2, count, -1)


@pytest.mark.parametrize(("model", "millions"), [("vae", 12.44), ("gan", 15.18), ("diffusion", 24.79)])
def test_paper_networks_have_the_sizes_of_table_3(model, millions):
    with torch.device("meta"):
        network = build(Settings.of(model, "paper"), 6_000, 6)
    assert sum(each.numel() for each in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.015)


@pytest.mark.parametrize(
    ("model", "options", "epochs"),
    [
        ("vae", {}, 40),
        ("vae", {"layers": "mlp", "latent": 3}, 10),
        ("gan", {"layers": "mlp", "latent": 2, "learning_rate": 1e-3}, 35),
        ("diffusion", {"latent": 32, "learning_rate": 5e-3}, 100),
    ],
)
def test_paper_networks_learn_where_each_class_has_its_peak(model, options, epochs):
    rng, labels = np.random.default_rng(0), np.arange(128) % 2
    peaks = np.exp(-0.5 * (np.arange(30) - np.array([[7], [22]])) ** 2)  # 30 bins must be padded
    X = peaks[labels] * rng.uniform(0.6, 1, (128, 1))
    drawn = drawn_after_training(Settings.of(model, "paper", batch_size=32, **options), X, labels, epochs, 8)
    for label in (0, 1):
        assert np.median(pike(drawn[label], peaks[label], t=1)) > 0.85  # flat output scores 0.4


@pytest.mark.parametrize("model", ["vae", "gan", "diffusion"])
def test_fast_networks_learn_each_modes_own_correlation(model):
    rng, labels = np.random.default_rng(0), np.arange(1_024) % 2
    shared = rng.normal(0, 0.9, len(labels))
    X = np.column_stack([shared, shared, shared * (1 - 2 * labels)]) + rng.normal(0, 0.44, (len(labels), 3))
    drawn = drawn_after_training(Settings.of(model), X, labels, 150 if model == "gan" else 40, 1_000)
    for rows, sign in zip(drawn, (1, -1), strict=True):
        assert np.corrcoef(rows.T)[0, 1:] == pytest.approx([0.81, sign * 0.81], abs=0.15)
        assert rows.std(axis=0) == pytest.approx([1, 1, 1], abs=0.25)


def test_the_few_step_sampler_keeps_a_gap_that_no_gaussian_has():
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (1_024, 1)) + rng.normal(0, 0.15, (1_024, 4))
    drawn = drawn_after_training(Settings.of("diffusion"), X, np.arange(1_024) % 2, 40, 500)
    assert (np.abs(drawn) < 0.5).mean() < 0.1  # 0.38 for a Gaussian
    assert (drawn > 0).mean() == pytest.approx(0.5, abs=0.1)
