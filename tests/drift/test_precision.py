import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.formula.api import mixedlm, ols
from statsmodels.stats.anova import anova_lm

from maldiscope.drift.screening.precision import (
    ClassSpread,
    Performance,
    class_spread,
    discrimination_power,
    power_in_words,
    standardise,
)


@pytest.mark.parametrize(
    ("sds", "power", "verdict"), [((0.419, 0.308), 2.75, "good"), ((0.815, 0.821), 1.22, "reasonable")]
)
def test_discrimination_power_has_the_papers_values(sds, power, verdict):
    found = discrimination_power(ClassSpread(1, sds[0]), ClassSpread(-1, sds[1]))
    assert (round(found, 2), power_in_words(found)) == (power, verdict)


def test_the_verdict_follows_the_figure_as_it_is_shown():
    assert list(map(power_in_words, (0.99, 0.999, 2.004, 2.01))) == [
        "poor",
        "reasonable",
        "reasonable",
        "good",
    ]


def test_unequal_replicates_by_hand():
    # Means 2, 6 and 10 about 16/3. Within: (2 + 8) / 3. Among: (200/9 + 12/9 + 196/9) / 2 = 68/3.
    # The typical count is (6 - 14/6) / 2 = 11/6, so between is (68/3 - 10/3) / (11/6) = 116/11.
    spread = class_spread(np.array([1, 3, 4, 6, 8, 10]), np.array(list("aabbbc")))
    assert_allclose(spread.repeatability_sd**2, 10 / 3)
    assert_allclose(spread.between_isolates_sd**2, 116 / 11)
    assert_allclose(spread.classification_sd**2, 10 / 3 + 116 / 11)


def replicates(counts):
    rng, isolate = np.random.default_rng(1), np.repeat(np.arange(len(counts)), counts)
    score = rng.normal(0, 0.8, len(counts))[isolate] + rng.normal(0, 0.5, len(isolate))
    return pd.DataFrame({"isolate": isolate, "score": score}).sample(frac=1, random_state=0)


def test_unequal_replicates_agree_with_statsmodels_mean_squares():
    counts = np.array([1, 2, 2, 5, 3, 1, 4, 2, 7])
    table = replicates(counts)
    among, within = anova_lm(ols("score ~ C(isolate)", table).fit())["mean_sq"]
    spread = class_spread(table["score"], table["isolate"])
    typical = (27 - 113 / 27) / 8
    assert_allclose(spread.repeatability_sd**2, within)
    assert_allclose(spread.between_isolates_sd**2, (among - within) / typical)


def test_equal_replicates_agree_with_a_mixed_model():
    table = replicates([3] * 40)
    fit = mixedlm("score ~ 1", table, groups=table["isolate"]).fit(reml=True)
    spread = class_spread(table["score"], table["isolate"])
    assert_allclose(spread.repeatability_sd**2, fit.scale, rtol=1e-3)
    assert_allclose(spread.between_isolates_sd**2, fit.cov_re.iloc[0, 0], rtol=1e-3)


def test_a_negative_variance_between_isolates_becomes_zero():
    spread = class_spread(np.array([0, 2, 2, 0]), np.array(list("aabb")))
    assert spread.between_isolates_sd == 0
    assert spread.classification_sd == spread.repeatability_sd == pytest.approx(np.sqrt(2))


def test_without_replicates_only_the_classification_sd_is_given():
    spread = class_spread(np.array([1, 2, 3]), np.array(list("abc")))
    assert (spread.classification_sd, spread.repeatability_sd, spread.between_isolates_sd) == (1, None, None)


def test_scores_have_class_means_of_one_and_keep_their_order():
    positive = np.array([True, True, False, False])
    assert_allclose(standardise(np.array([8.0, 12, 1, 3]), positive), [0.5, 1.5, -1.25, -0.75])
    assert_allclose(standardise(np.array([1.0, 3, 8, 12]), positive), [-1.25, -0.75, 0.5, 1.5])
    assert_allclose(standardise(np.full(4, 7.0), positive), 0)


def test_the_confusion_matrix_counts_spectra_on_either_side_of_zero():
    rows = pd.DataFrame({"isolate": list("aabcde"), "class": list("RRRSSS"), "period": "2022"})
    rows["group"] = rows["isolate"]
    found = Performance.of(rows, np.array([2, 1.5, -0.5, -3, 0.5, -0.4]), ("R", "S"), seed=0)
    assert found.confusion.to_numpy().tolist() == [[2, 1], [1, 2]]
    assert found.sensitivity == found.specificity == pytest.approx(2 / 3)
    assert found.auroc.value == pytest.approx(4 / 6)  # by isolate: a tops all three, b tops one
