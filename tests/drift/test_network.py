import numpy as np
import pandas as pd
import pytest
from drift.collections_over_time import MARKER_MZ, cohort, isolates
from numpy.testing import assert_allclose

torch = pytest.importorskip("torch")

from maldiscope.drift.screening.network import Network, Trainer, balanced_weights, grad_cam  # noqa: E402
from maldiscope.drift.screening.profiles import Profiles  # noqa: E402
from maldiscope.drift.screening.timeline import Timeline  # noqa: E402
from maldiscope.learning.metrics import auroc  # noqa: E402


class ByHand:
    """Two maps, x and x², and a score that weighs their three places by (1, 2, 3) and (-3, 0, 0)."""

    def features(self, x):
        return torch.stack([x, x**2], dim=1)

    def head(self, maps):
        return (maps * torch.tensor([[1.0, 2, 3], [-3, 0, 0]])).sum(dim=(1, 2))


def test_grad_cam_by_hand():
    # The gradients average 2 and -1, so the map is 2x - x².
    logits, maps = grad_cam(ByHand(), torch.tensor([[1.0, 2, 3], [0, 1, 0.5]]))
    assert logits.tolist() == [11, 3.5]
    assert maps.tolist() == [[1, 0, -3], [0, 1, 0.75]]


def test_the_network_has_three_convolutions_and_its_map_adds_up_to_its_logit():
    X = np.random.default_rng(0).normal(size=(10, 41)).astype(np.float32)
    network = Network(X, np.arange(10) < 5, np.ones(10))
    kinds = [type(layer).__name__ for layer in network.convolutions if not isinstance(layer, torch.nn.ReLU)]
    assert kinds == ["Conv2d", "MaxPool2d", "Conv2d", "MaxPool2d", "Conv2d"]
    logits, maps = grad_cam(network, torch.from_numpy(X))
    assert logits.abs().min() > 0
    assert_allclose(maps.sum(dim=1), logits, atol=1e-5)


def test_weights_balance_classes_periods_and_patients():
    rows = pd.DataFrame({"period": list("aaabb" + "ab"), "group": [0, 0, 1, 2, 3, 4, 5]})
    weights = balanced_weights(rows, np.arange(7) < 5)
    assert_allclose(weights, [1 / 8, 1 / 8, 1 / 4, 1 / 4, 1 / 4, 1 / 2, 1 / 2])


def scored(table):
    spectra = cohort(table)
    timeline = Timeline.of(spectra.facts.assign(**{"class": table["class"]}), ("R", "S"))
    profiles = Profiles.of(spectra.X, spectra.recipe)
    return timeline, profiles, Trainer(profiles, seed=0, jobs=1)


def test_the_marker_is_learnt_and_grad_cam_points_at_it():
    timeline, profiles, trainer = scored(isolates(weeks=10, per_week=2))
    state = torch.get_rng_state()
    found = trainer.out_of_fold(timeline.rows, timeline.positive)
    assert torch.equal(state, torch.get_rng_state())
    assert auroc(timeline.positive, found.logits) > 0.99
    place = np.argmax(
        found.maps[timeline.positive].mean(axis=0) - found.maps[~timeline.positive].mean(axis=0)
    )
    assert profiles.mz[trainer.map_limits[place]] == pytest.approx(MARKER_MZ, abs=15)


def test_a_patient_is_never_scored_by_a_network_that_saw_it_or_stopped_on_it(monkeypatch):
    table = isolates(weeks=10, per_week=2)
    table["patient"] = np.random.default_rng(0).integers(50, size=len(table)).astype(str)
    timeline, _, trainer = scored(table)
    seen, fit = [], trainer.fit

    def watched(rows, positive, held, fold):
        seen.append(set(rows["group"]))
        assert not set(rows["group"][held]) & set(rows["group"][~held])
        return fit(rows, positive, held, fold)

    monkeypatch.setattr(trainer, "fit", watched)
    # Labels that only a patient's own spectra could give away.
    positive = (timeline.rows["group"] % 2 == 0).to_numpy()
    trainer._X += (
        0.5 * np.random.default_rng(1).normal(size=(50, trainer._X.shape[1]))[timeline.rows["group"]]
    )
    assert auroc(positive, trainer.out_of_fold(timeline.rows, positive).logits) < 0.75
    assert all(sum(patient not in each for each in seen) == 1 for patient in timeline.rows["group"])
