"""One contract for every learner, and each one's shared work against the library's plain fit."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import DMatrix, XGBClassifier

from maldiscope import Cohort, Model, ResistanceClassifier, train
from maldiscope.errors import NotEnoughDataError
from maldiscope.learning.metrics import Ranking, areas_with_intervals, auroc
from maldiscope.resistance.learners import LEARNERS, Examples
from maldiscope.resistance.learners.base import best_cell
from maldiscope.resistance.learners.boosting import FOREST_BAGGING

RNG = np.random.default_rng(0)
Y = np.arange(400) % 3 == 0
X = (RNG.normal(size=(400, 260)) + 1.3 * Y[:, None] * (np.arange(260) < 4) + 2).astype(np.float32)
TRAIN, NEW = Examples(X[:120], Y[:120], np.ones(120), np.arange(120)), X[120:]


@pytest.mark.parametrize("name", LEARNERS)
def test_contract(name, tmp_path):
    learner = LEARNERS[name]
    cells = learner.cells("quick")
    swept = list(learner.sweep(TRAIN, NEW, cells, 1))
    assert sorted(cells.index(cell) for cell, _ in swept) == list(range(len(cells)))
    for cell, scores in swept[-2:]:
        assert_allclose(learner.fit(TRAIN, cell, 1).score(NEW), scores, atol=2e-2 if name == "lr" else 1e-4)
    model = train(
        Cohort.from_arrays(TRAIN.X, TRAIN.y, species="x", drug="y"), learner=name, output=tmp_path / "m"
    )
    loaded = Model.load(tmp_path / "m")
    assert auroc(Y[120:], loaded.log_odds(NEW)) > 0.7
    assert_array_equal(loaded.log_odds(NEW), model.log_odds(NEW))
    assert_allclose(loaded.log_odds(NEW[5:6]), model.log_odds(NEW)[5:6], atol=1e-9)


def plain_fit(name, cell):
    settings = {key: value for key, value in cell.items() if key not in ("scaled", "penalty", "trees")}
    scale = (
        StandardScaler().fit(TRAIN.X.astype(float)).transform
        if cell.get("scaled", name == "mlp")
        else np.asarray
    )
    if name == "lr":
        model = LogisticRegression(
            **settings, l1_ratio=int(cell["penalty"] == "l1"), solver="liblinear", tol=1e-6, max_iter=999
        )
    elif name == "lgbm":
        bagging = FOREST_BAGGING if cell["boosting"] == "rf" else {}
        model = LGBMClassifier(
            boosting_type=settings.pop("boosting"),
            n_estimators=cell["trees"],
            verbose=-1,
            n_jobs=1,
            **settings,
            **bagging,
        )
    elif name == "xgb":
        model = XGBClassifier(
            n_estimators=cell["trees"], base_score=0.5, tree_method="exact", n_jobs=1, **settings
        )
    else:
        model = {"svm": SVC, "rf": RandomForestClassifier, "mlp": MLPClassifier}[name](**settings)
    rows = scale(TRAIN.X).astype(np.float32)
    return model.set_params(random_state=1).fit(rows, TRAIN.y, sample_weight=TRAIN.balanced()), scale(NEW)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "step"), [("lr", 3), ("svm", 3), ("rf", 7), ("lgbm", 5), ("xgb", 5), ("mlp", 4)]
)
def test_the_papers_grid_gives_the_scores_of_separate_fits(name, step):
    learner = LEARNERS[name]
    cells = learner.cells("paper")[: 1 if name == "mlp" else None]
    swept = {cells.index(cell): scores for cell, scores in learner.sweep(TRAIN, NEW, cells, 1)}
    compared = [i for i in range(0, len(cells), step) if cells[i].get("learning_rate", 0) <= 1]
    for i in compared:
        model, rows = plain_fit(name, cells[i])
        plain = model.decision_function(rows) if name in ("lr", "svm") else model.predict_proba(rows)[:, 1]
        assert auroc(Y[120:], swept[i]) == pytest.approx(auroc(Y[120:], plain), abs=0.01), cells[i]
    assert compared


@pytest.mark.parametrize("boosting", ["gbdt", "dart", "rf"])
def test_stored_lightgbm_trees_score_and_explain_as_the_library_does(boosting):
    cell = {"boosting": boosting, "learning_rate": 0.1, "trees": 25}
    scorer, (model, _) = LEARNERS["lgbm"].fit(TRAIN, cell, 1), plain_fit("lgbm", cell)
    shares = model.predict(NEW, pred_contrib=True) / (25 if boosting == "rf" else 1)
    assert_allclose(scorer.score(NEW), shares.sum(axis=1), atol=1e-6)
    assert_allclose(scorer.contributions(NEW)[1], shares[:, :-1], atol=1e-6)


def test_stored_xgboost_trees_score_and_explain_as_the_library_does():
    cell = {"learning_rate": 0.1, "trees": 25}
    scorer, (model, _) = LEARNERS["xgb"].fit(TRAIN, cell, 1), plain_fit("xgb", cell)
    shares = model.get_booster().predict(DMatrix(NEW), pred_contribs=True)
    assert_allclose(scorer.score(NEW), shares.sum(axis=1), atol=1e-5)
    assert_allclose(scorer.contributions(NEW)[1], shares[:, :-1], atol=1e-5)


@pytest.mark.parametrize("name", ["default", "lr", "rf"])
def test_contributions_add_up_to_the_score_and_find_the_signal(name):
    scorer = LEARNERS[name].fit(TRAIN, LEARNERS[name].cells("quick")[0], 1)
    shares = scorer.contributions(NEW[:30])[1]
    assert np.ptp(scorer.score(NEW[:30]) - shares.sum(axis=1)) < 1e-5
    assert set(np.argsort(-np.abs(shares).mean(axis=0))[:4]) == {0, 1, 2, 3}


def test_a_cell_that_fails_in_any_fold_cannot_win():
    assert best_cell(["a", "b"], [[0.9, 0.6], [np.nan, 0.6]]) == "b"
    with pytest.raises(NotEnoughDataError):
        best_cell(["a", "b"], [[np.nan, np.nan]])


def test_areas_agree_with_scikit_learn_with_ties_and_weights():
    scores, weights = X[:, 0].round(1), RNG.random(400)
    expected = [
        metric(Y, scores, sample_weight=weights) for metric in (roc_auc_score, average_precision_score)
    ]
    assert_allclose(Ranking(Y, scores).areas(weights), expected)


def test_repeating_each_patient_does_not_narrow_the_interval():
    once, _ = areas_with_intervals(Y, X[:, 0], np.arange(400))
    repeated, _ = areas_with_intervals(np.tile(Y, 4), np.tile(X[:, 0], 4), np.tile(np.arange(400), 4))
    assert once.low < once.value < once.high
    assert repeated.high - repeated.low == pytest.approx(once.high - once.low, rel=0.1)


FOLDED = "weights change which rows share a fold"


@parametrize_with_checks(
    [ResistanceClassifier(jobs=1)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": FOLDED},
)
def test_resistance_classifier_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)
