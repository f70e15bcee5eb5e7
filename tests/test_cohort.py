import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maldiscope import Cohort
from maldiscope.cohort import grouped_folds, period_labels, select
from maldiscope.errors import InputError
from maldiscope.files import as_cell

FACTS = pd.DataFrame(
    {
        "site": ["A", "A", "B", "Ear and nose"],
        "species": ["Escherichia coli"] * 3 + ["Staphylococcus aureus"],
        "date": pd.to_datetime(["2022-12-31", "2023-06-30", "2023-07-01", None]),
    }
)


@pytest.mark.parametrize(
    ("selector", "rows"),
    [
        ("site=a,B", [0, 1, 2]),
        ("site!=A", [2, 3]),
        ("site=Ear and nose", [3]),
        ("species=S. aureus", [3]),
        ("date=2023-H1", [1]),
        ("date<=2023-06", [0, 1]),
        ("date>2022", [1, 2]),
        ("date=2022..2023-Q2", [0, 1]),
        ("site=A and date>=2023 or site=B", [1, 2]),
        ("site=A,date<2023", [0]),
        (["site=A", "date=2023"], [1]),
    ],
)
def test_selectors(selector, rows):
    assert np.flatnonzero(select(FACTS, selector)).tolist() == rows


@pytest.mark.parametrize(
    ("selector", "cause"),
    [("ward=1", "no column"), ("site!=C", "values are"), ("date>1.2.2023", "no date"), ("A", "Write it")],
)
def test_a_wrong_selector_is_an_error_not_an_empty_cohort(selector, cause):
    with pytest.raises(InputError, match=cause):
        select(FACTS, selector)


def test_period_labels():
    assert period_labels(FACTS["date"], "half")[:3].tolist() == ["2022-H2", "2023-H1", "2023-H2"]


@given(st.integers(0, 999))
def test_folds_keep_groups_whole_and_spread_the_rare_class(seed):
    groups = np.random.default_rng(seed).integers(0, 80, 300)
    y = groups < 12
    folds = grouped_folds(y, groups, 5, seed)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.ptp([len(set(groups[y & (folds == k)])) for k in range(5)]) <= 1


def test_rows_without_a_patient_stay_with_their_specimen_and_are_flagged():
    cohort = Cohort.from_arrays(np.eye(4), list("RRSS"), patient=["p", "p", None, None], sample=list("abcc"))
    assert cohort.groups().tolist() == [0, 0, 1, 1]
    assert "possibly inflated" in cohort.caveats[0]


def test_text_stays_text_in_a_spreadsheet():
    assert [as_cell(value) for value in ("=1+1", "@x", "-2", "a=b", -2.0)] == [
        "'=1+1",
        "'@x",
        "'-2",
        "a=b",
        -2.0,
    ]


@pytest.mark.parametrize(
    "dates", [["01.02.2016", "13.04.2017"], [20160201, 20170413], ["2016-02", "2017-04-13 00:00:00"]]
)
def test_your_own_dates_are_read_as_a_tables_are_and_blank_ids_are_missing(dates):
    cohort = Cohort.from_arrays(np.eye(2), date=dates, patient=["", ""])
    assert cohort.facts["date"].astype(str).tolist() == ["2016-02-01", "2017-04-13"]
    assert cohort.groups().tolist() == [0, 1] and "possibly inflated" in cohort.caveats[0]


@pytest.mark.parametrize("slip", [{"groups": [1, 1]}, {"date": ["soon", "2016"]}, {"site": ["A"] * 3}])
def test_slips_in_your_own_facts_are_refused(slip):
    with pytest.raises(InputError):
        Cohort.from_arrays(np.eye(2), **slip)
