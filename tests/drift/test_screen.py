import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drift.collections_over_time import cohort, isolates

from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.simulation import Hospital, NewClone
from maldiscope.workflows.screen import screen

pytest.importorskip("torch")


def new_peak(row, peaks):
    """From 2023, R isolates gain a peak that adds nothing to their marker."""
    return peaks | {4_700.0: 1.5} if row["class"] == "R" and row["date"].year == 2023 else peaks


@pytest.fixture(scope="module")
def spectra():
    table = isolates(weeks=24, per_week=2)
    return cohort(pd.concat([table, table[::5]], ignore_index=True), new_peak)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return tmp_path_factory.mktemp("screen") / "report.html"


@pytest.fixture(scope="module")
def found(spectra, report):
    return screen(spectra, jobs=1, report=report)


def test_a_new_peak_is_found_in_its_class_and_year(found):
    assert found.periods == {"R": [["2021", "2022"], ["2023"]], "S": [["2021", "2022", "2023"]]}
    top = found.regions.iloc[0]
    assert (top["class"], top["change"]) == ("R", "appeared") and top["mz_from"] < 4_700 < top["mz_to"]
    assert top["cam_q"] < 0.05
    assert "changed between 2022 and 2023: a peak appeared at m/z 4," in str(found)


def test_only_the_period_network_at_the_break_tells_its_sides_apart_and_by_that_peak(found):
    (told,) = [each for each in found.comparisons if each.differ]
    assert (len(found.comparisons), told.name, told.title) == (4, "R", "2021 to 2022 against 2023")
    assert told.auc > 0.95 and len(told.scores) < 0.6 * 3 * 48
    assert found.maps.mz_from[told.attention.argmax()] == pytest.approx(4_700, abs=25)


def test_each_period_found_gets_networks_of_its_own(found):
    assert [(era.periods, era.retrained.verdict) for era in found.eras] == [
        (("2021", "2022"), "good"),
        (("2023",), "good"),
    ]
    assert [spread.mean for spread in found.eras[1].retrained.spreads.values()] == pytest.approx([1, -1])


def test_the_report_has_every_part_and_the_json_is_strict(found, report):
    page = report.read_text("utf-8")
    for part in ("Step 1", "Youden plot", "ISO 5725-2", "Within the periods found", "AUC 1.00", "Grad-CAM"):
        assert part in page
    assert json.loads(json.dumps(found.to_json(), allow_nan=False))["regions"][0]["moved_to"] is None


def test_the_same_seed_gives_the_same_screen(spectra):
    few = spectra.where("date=2021-Q1,2022-Q1")
    first, again, other = (screen(few, period="year", seed=seed, jobs=1).to_json() for seed in (3, 3, 4))
    assert first == again
    assert first["performance"] != other["performance"]


def test_the_papers_rule_scores_period_networks_out_of_fold(spectra):
    found = screen(spectra, where="date=2022-Q1,2023-Q1", period="year", rule="paper", jobs=1)
    assert [(len(each.scores), each.p) for each in found.comparisons] == [(24 + 24, None)] * 2
    assert found.comparisons[0].differ
    assert any("often finds some where nothing changed" in caveat for caveat in found.caveats)


def test_any_column_with_two_values_gives_the_classes_and_what_is_left_out_is_counted(spectra):
    few = spectra.where("date=2022-Q1,2023-Q1")
    facts = few.facts.assign(ward=np.where(few.y, "icu", "general"))
    facts.loc[0, "date"], facts.loc[[1, 2], "ward"] = pd.NaT, None
    X = few.X.copy()
    X[3] = 0
    found = screen(replace(few, X=X, facts=facts), column="Ward", period="year", jobs=1)
    assert found.periods == {"general": [["2022", "2023"]], "icu": [["2022"], ["2023"]]}
    assert found.notes[:3] == (
        "1 spectra are left out: they have no date.",
        "2 spectra are left out: they have no ward.",
        "1 spectra are left out: they have no signal.",
    )


def test_what_cannot_be_screened_is_refused_with_advice(spectra):
    with pytest.raises(InputError, match=r"no column 'ward'.*Columns with two values: resistant"):
        screen(spectra, column="ward")
    with pytest.raises(InputError, match="must hold two classes, not 288"):
        screen(spectra, column="patient")
    with pytest.raises(InputError, match="no results for oxacillin"):
        screen(spectra, drug="oxacillin")
    with pytest.raises(NotEnoughDataError, match="have no date"):
        screen(replace(spectra, facts=spectra.facts.assign(date=pd.NaT)))


def test_from_a_labs_files_to_a_window_that_train_accepts(tmp_path, cli):
    clone = NewClone("2023-01-01", share=0.45)
    Hospital(species=("S. aureus",), sites=("A",), isolates_per_month=15, events=(clone,)).write(tmp_path)
    lab = tmp_path / "my lab"
    cli("ingest", lab, tmp_path / "spectra", "--results", tmp_path / "results.csv")
    found = cli("screen", lab, "--species", "S. aureus", "--drug", "oxacillin", "-j", 1, "--json").json
    assert found["periods"]["R"] == [["2022-H1", "2022-H2"], ["2023-H1", "2023-H2"]]
    assert any(region["mz_from"] < clone.peak_mz < region["mz_to"] for region in found["regions"][:5])
    assert found["window"]["since"] == "2023-01-01"
    assert len(cli(*shlex.split(found["window"]["command"])[1:], "-j", 1, "--json").json["models"]) == 1
