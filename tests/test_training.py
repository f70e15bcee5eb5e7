import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from maldiscope.errors import InputError, StoreError  # noqa: E402
from maldiscope.learning.training import (  # noqa: E402
    DivergedError,
    Objective,
    Rows,
    Schedule,
    choose_device,
    seeded,
    train,
)

X = np.random.default_rng(0).normal(size=(64, 2))
LINE = Rows((X, X @ [2.0, -1.0] + 3))


def line(dropout=0.0, **settings):
    with seeded(1):
        network = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(2, 1))
    settings.setdefault("learning_rate", 0.1)
    return network, [Objective(lambda x, y: (network(x)[:, 0] - y) ** 2, **settings)]


def coefficients(network):
    return torch.cat([p.detach().flatten() for p in network.parameters()]).tolist()


def test_finds_a_line_and_leaves_global_state_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    network, objectives = line()
    train(network, objectives, LINE, schedule=Schedule(60, 16, anneal=True), jobs=threads + 1)
    assert coefficients(network) == pytest.approx([2, -1, 3], abs=0.01)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_weights_move_the_answer_to_the_weighted_mean():
    network, objectives = line()
    rows = Rows((np.zeros((2, 2)), np.array([0.0, 4.0])), weights=np.array([1, 3]))
    train(network, objectives, rows, schedule=Schedule(200, anneal=True))
    assert coefficients(network)[2] == pytest.approx(3, abs=0.01)


def test_stops_early_and_restores_the_best_epoch():
    network, objectives = line(learning_rate=0.05)
    zeros = np.zeros((4, 2))
    rows, held = Rows((zeros, np.full(4, 9.0))), Rows((zeros, np.full(4, 2.0)))
    history = train(network, objectives, rows, held, schedule=Schedule(500, patience=5))
    assert history.epochs == history.best_epoch + 5
    assert coefficients(network)[2] == pytest.approx(2, abs=0.05)


def test_each_objective_changes_only_its_part():
    with seeded(0):
        a, b = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    objectives = [
        Objective(lambda x: (a(x) - 1) ** 2 + 9 * b(x) ** 2, a, 0.1),
        Objective(lambda x: (b(x) + 2) ** 2 + 9 * a(x) ** 2, b, 0.1),
    ]
    train(torch.nn.ModuleList([a, b]), objectives, Rows((np.zeros((2, 1)),)), schedule=Schedule(200))
    assert (a.bias.item(), b.bias.item()) == pytest.approx((1, -2), abs=0.01)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    steps = []

    def interrupt(task, done, total):
        if done == 14:
            raise KeyboardInterrupt

    def run(rows=LINE, **options):
        network, objectives = line(dropout=0.2)
        history = train(network, objectives, rows, LINE, schedule=Schedule(8, 16, anneal=True), **options)
        return coefficients(network), history.validation

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "run", progress=interrupt)
    assert run(checkpoint=tmp_path / "run", progress=lambda task, done, total: steps.append(done)) == run()
    assert steps[0] > 1
    assert run(seed=1) != run()
    with pytest.raises(StoreError, match="other spectra"):
        run(Rows((X, X[:, 0])), checkpoint=tmp_path / "run")


def test_divergence_is_an_error():
    network, objectives = line(learning_rate=1e30)
    with pytest.raises(DivergedError, match="lower the learning rate"):
        train(network, objectives, LINE)


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="Choose from: cpu"):
        choose_device("abacus")


def test_without_torch_the_error_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import maldiscope.learning.training"
    assert (
        "extra 'deep'" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
