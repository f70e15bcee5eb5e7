import numpy as np
import pandas as pd
import pytest
from drift.collections_over_time import isolates, scores
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from maldiscope.drift.screening.comparisons import holm
from maldiscope.drift.screening.merging import merge_controlled, welch_t
from maldiscope.drift.screening.permutation import BlockTests, Evidence, anova, share_at_least
from maldiscope.drift.screening.procedure import Settings, find_breaks
from maldiscope.drift.screening.timeline import Timeline
from maldiscope.errors import InputError, NotEnoughDataError


def timeline_of(table, **options):
    facts = table.reindex(columns=[*{*table, "run", "case", "site", "sample"}])
    facts = facts.astype(dict.fromkeys(("run", "case", "site", "sample"), "str"))
    return Timeline.of(facts, ("R", "S"), **options)


def groups(table, rule="controlled", **options):
    found = find_breaks(timeline_of(table, **options), table["score"].to_numpy(), None, Settings(rule))
    return {name: [list(group) for group in merging.groups] for name, merging in found.items()}


def raised(table, years, by):
    return table.assign(
        score=table["score"] + by * ((table["class"] == "R") & table["date"].dt.year.isin(years))
    )


def test_welchs_t_agrees_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 1, (7, 4)), rng.normal(1, 3, (19, 4))
    assert_allclose(welch_t(a, b), stats.ttest_ind(b, a, equal_var=False).statistic)


@pytest.mark.parametrize("small_groups_sd", [0.2, 5])
def test_with_single_isolates_t_is_students_or_its_geometric_mean_with_welchs(small_groups_sd):
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, small_groups_sd, 8), rng.normal(1, 1, 40)
    tests = BlockTests([Evidence("x", np.r_[a, b][:, None])], np.repeat([0, 1], [8, 40]), np.arange(48))
    student, welch = (stats.ttest_ind(b, a, equal_var=equal).statistic for equal in (True, False))
    expected = student if small_groups_sd < 1 else np.sign(student) * np.sqrt(student * welch)
    assert tests.contrast(0, 1, 2).t == pytest.approx(expected)


def test_with_blocks_t_agrees_with_statsmodels_clustered_errors():
    rng, block = np.random.default_rng(0), np.repeat(np.arange(12), [1, 4, 2, 5, 3, 3] * 2)
    later, values = block >= 6, rng.normal(size=len(block)) + rng.normal(size=12)[block]
    clustered = {"groups": block, "use_correction": False}
    fit = OLS(values, np.c_[np.ones(len(block)), later]).fit(cov_type="cluster", cov_kwds=clustered)
    found = BlockTests([Evidence("x", values[:, None])], later.astype(int), block).contrast(0, 1, 2)
    assert found.t == pytest.approx(fit.tvalues[1] * np.sqrt(10 / 12))


def test_permutation_p_agrees_with_scipys_exact_one():
    values = np.array([0.1, 1.2, -0.4, 0.6, 0.3, 1.9, 0.8, 1.4, 2.2, 0.5])
    tests = BlockTests([Evidence("x", values[:, None])], np.repeat([0, 1], 5), np.arange(10))
    p = share_at_least(tests.chance(40_000, np.random.default_rng(0)), tests.contrast(0, 1, 2).strength)
    exact = stats.ttest_ind(values[:5], values[5:], method=stats.PermutationMethod(n_resamples=np.inf)).pvalue
    assert p == pytest.approx(exact, abs=0.004)


def test_holm_agrees_with_statsmodels():
    p = np.array([0.04, 0.001, 0.3, 0.012, 0.011, 0.9])
    assert_allclose(holm(p), multipletests(p, method="holm")[1])


def test_anova_agrees_with_scipy_and_is_not_fooled_by_weeks():
    rng, block = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    period = np.digitize(block, [15, 40])
    values = rng.normal(size=(300, 200)) + rng.normal(size=(60, 200))[block]
    values[period == 2, 7] += 2.5
    f, q = anova(np.c_[values, np.ones(300)], period, block, rng)
    plain = stats.f_oneway(*(values[period == each] for each in range(3)))
    assert_allclose(f, [*plain.statistic, 0])
    assert np.flatnonzero(q <= 0.05).tolist() == [7]
    assert np.sum(stats.false_discovery_control(plain.pvalue) <= 0.05) > 30


@pytest.mark.parametrize("rule", ["controlled", "paper"])
def test_an_episode_is_cut_out_at_both_ends(rule):
    table = isolates(range(2016, 2023))
    table["score"] = np.tile(np.random.default_rng(0).normal(size=len(table) // 7), 7)  # all years alike
    assert groups(raised(table, [2019, 2020], 1.5), rule) == {
        "R": [["2016", "2017", "2018"], ["2019", "2020"], ["2021", "2022"]],
        "S": [[str(year) for year in range(2016, 2023)]],
    }


def test_weeks_that_differ_by_chance_fool_the_papers_rule_but_not_the_default():
    table = isolates(range(2016, 2022), weeks=12)
    timeline, false = timeline_of(table), {"controlled": 0, "paper": 0}
    for seed in range(60):
        drawn = scores(table, seed, week_sd=1.0)["score"].to_numpy()
        for rule in false:
            false[rule] += any(
                each.breaks for each in find_breaks(timeline, drawn, None, Settings(rule)).values()
            )
    assert false["controlled"] <= 4 and false["paper"] >= 30


def test_the_papers_rule_starts_with_the_smallest_pair_and_reports_welchs_t():
    table = scores(pd.concat([isolates([2020, 2021]), isolates([2022, 2023], weeks=4)], ignore_index=True))
    step = find_breaks(timeline_of(table), table["score"].to_numpy(), None, Settings("paper"))["R"].steps[0]
    of = {year: part["score"] for year, part in table[table["class"] == "R"].groupby(table["date"].dt.year)}
    assert (step.earlier, step.later) == (("2022",), ("2023",))
    assert step.t == pytest.approx(stats.ttest_ind(of[2023], of[2022], equal_var=False).statistic)


def test_a_break_that_an_early_merge_straddled_is_moved_back():
    table = isolates(range(2016, 2022), per_week=1)
    units = timeline_of(table).units("R")
    noise = np.tile(np.linspace(-1.5, 1.5, 20), 6)
    # The third and fourth year are the most alike, and merge first; yet the third is nearer to those before it.
    values = noise + np.array([0.3, -0.1, 0.45, 0.75, 1.3, 0.9])[units.period]
    found = merge_controlled(units, [Evidence("x", values[:, None])], 0.02, np.random.default_rng(0))
    assert (found.steps[0].earlier, found.steps[0].later) == (("2018",), ("2019",))
    assert found.groups == (("2016", "2017", "2018"), ("2019", "2020", "2021"))


def test_one_patient_who_keeps_returning_is_no_trend():
    table = scores(isolates())
    again = (table["class"] == "R") & (table["date"].dt.year == 2023) & table["isolate"].str.endswith("0")
    table.loc[again, "score"] += 6
    assert len(groups(table)["R"]) == 2
    table.loc[again, "patient"] = "the same"
    assert len(groups(table)["R"]) == 1


def test_a_period_that_has_barely_begun_joins_its_neighbour_untested():
    table = raised(scores(pd.concat([isolates(), isolates([2024], weeks=1)], ignore_index=True)), [2024], 3)
    found = find_breaks(timeline_of(table), table["score"].to_numpy(), None, Settings())["R"]
    assert (found.steps[0].later, found.steps[0].outcome, found.breaks) == (("2024",), "too few", ())


def test_too_few_weeks_for_any_p_to_be_small_is_untested_rather_than_stable():
    table = raised(scores(isolates([2022, 2023], weeks=3, per_week=10)), [2023], 10)
    assert not find_breaks(timeline_of(table), table["score"].to_numpy(), None, Settings())["R"].tested
    assert groups(table, blocks="isolate")["R"] == [["2022"], ["2023"]]


def test_blocks_are_weeks_then_plates_then_isolates():
    table = isolates()
    undated = table.assign(date=table["date"].dt.to_period("Y").dt.start_time)
    plates = table["date"].astype("str")
    chosen = [
        timeline_of(each).blocks for each in (table.assign(run=plates), undated.assign(run=plates), undated)
    ]
    assert chosen == ["week", "plate", "isolate"]


@pytest.mark.parametrize(
    ("years", "weeks", "period"),
    [
        ([2021, 2022, 2023], 5, "year"),
        ([2022, 2023], 40, "half"),
        ([2022], 40, "quarter"),
        ([2022], 6, "month"),
    ],
)
def test_the_default_period_is_the_longest_of_which_there_are_three(years, weeks, period):
    assert timeline_of(isolates(years, weeks)).period == period


def test_what_cannot_be_laid_out_is_refused():
    table = isolates()
    with pytest.raises(NotEnoughDataError, match=r"Every isolate is from 2022.*shorter --period"):
        timeline_of(isolates([2022]), period="year")
    with pytest.raises(NotEnoughDataError, match="class R has isolates of 1 patients"):
        timeline_of(table.assign(patient=table["patient"].where(table["class"] == "S", "one")))
    with pytest.raises(InputError, match="'2021-0-R0' is in both classes"):
        timeline_of(pd.concat([table, table[:1].assign(**{"class": "S"})]))
    with pytest.raises(InputError, match="plate of 360 spectra is not known"):
        timeline_of(table, blocks="plate")
