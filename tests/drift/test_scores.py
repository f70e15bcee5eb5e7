import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from drift.collections_over_time import isolates, scores
from scipy.special import expit

from maldiscope.errors import InputError
from maldiscope.workflows.screen import screen_scores

SPLIT = {"R": [["2021", "2022"], ["2023"]], "S": [["2021", "2022", "2023"]]}


@pytest.fixture
def table():
    table = scores(isolates())
    table.loc[(table["class"] == "R") & (table["date"].dt.year == 2023), "score"] -= 2
    return table


def test_a_table_gives_the_break_the_window_and_performance_on_either_side(table):
    found = screen_scores(table)
    assert found.periods == SPLIT
    assert (str(found.window.since), found.window.patients) == ("2023-01-01", {"R": 60, "S": 60})
    assert [era.pooled.power for era in found.eras] == pytest.approx([2, 1], abs=0.25)
    assert "changed between 2022 and 2023" in found.summary[0]


def test_a_window_with_too_few_patients_reaches_back_and_says_so(table):
    found = screen_scores(table[table["date"] < "2023-03-20"])
    assert (found.periods, str(found.window.since), found.window.widened) == (SPLIT, "2022-01-01", True)
    assert "reaches back over the last break" in found.summary[-1]
    assert "no training window yet" in screen_scores(scores(isolates(weeks=4))).summary[-1]


def test_probabilities_become_logits(table):
    found = screen_scores(table.assign(score=expit(table["score"])))
    assert np.allclose(found.performance.scores["score"], screen_scores(table).performance.scores["score"])
    assert any("read as probabilities" in note for note in found.notes)
    assert screen_scores(table.assign(score=(table["score"] > 0).astype(int))).periods == SPLIT


def test_a_german_export_reads_the_same(table, tmp_path, cli):
    german = table.assign(date=table["date"].dt.strftime("%d.%m.%Y"))
    german["class"] = german["class"].map({"R": "resistent", "S": "sensibel"})
    german.columns = ["Isolat", "Ergebnis", "Datum", "Patient", "Score"]
    (path := tmp_path / "scores.csv").write_text(
        "Modell 7\n\n" + german.to_csv(sep=";", decimal=",", index=False)
    )
    found = cli("screen", "--scores", path, "--json").json
    assert found["periods"] == SPLIT
    assert found["performance"]["power"] == pytest.approx(screen_scores(table).performance.power)


def test_any_two_classes_will_do_and_their_names_stay_text(table, tmp_path):
    names = {"R": "z<script>alert(1)</script>", "S": "other"}
    table = pd.concat([table, table[::4].assign(score=lambda part: part["score"] + 0.1)])
    found = screen_scores(table.assign(**{"class": table["class"].map(names)}), report=tmp_path / "r.html")
    assert found.timeline.classes == (names["R"], "other")
    assert "<script>alert" not in (tmp_path / "r.html").read_text("utf-8")


def test_without_replicates_the_report_says_what_cannot_be_computed(table, tmp_path):
    screen_scores(table, report=tmp_path / "r.html")
    assert "no Youden plot and no repeatability SD" in (tmp_path / "r.html").read_text("utf-8")


def test_dates_known_only_by_year_are_screened_with_a_warning(table):
    found = screen_scores(table.assign(date=table["date"].dt.year))
    assert found.periods == SPLIT
    assert any("taken as independent" in caveat for caveat in found.caveats)


def test_scores_that_run_the_other_way_are_not_turned_round(table):
    found = screen_scores(table.assign(score=-table["score"]))
    assert found.performance.power < 0
    assert any("the other way round" in caveat for caveat in found.caveats)


def test_constant_scores_have_no_break_and_no_power(table):
    for rule in ("controlled", "paper"):
        found = screen_scores(table.assign(score=0.3), rule=rule)
        assert (found.breaks, found.performance.power) == ((), 0)


def test_incomplete_rows_are_counted(table):
    table.loc[[5, 9], "score"] = np.nan
    assert any(note.startswith("2 rows are left out") for note in screen_scores(table).notes)


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("score", "high", "line 5: 'high' is no score"),
        ("score", "inf", "line 5: 'inf' is no score"),
        ("date", "spring", "line 5: 'spring' is no date"),
        ("date", "01/02/2021", "--date-order"),
        ("class", "I", "two classes, not 3"),
        ("isolate", "2023-0-S0", "more than 31 days earlier"),
    ],
)
def test_a_cell_that_cannot_be_trusted_stops_the_screen(table, tmp_path, column, text, message):
    table = table.astype("str")
    table.loc[3, column] = text
    table.to_csv(tmp_path / "scores.csv", index=False)
    with pytest.raises(InputError, match=message):
        screen_scores(tmp_path / "scores.csv")


def test_the_command_refuses_what_it_would_have_to_ignore(table, tmp_path, cli):
    table.drop(columns="score").to_csv(path := tmp_path / "scores.csv")
    assert "needs a header with the columns" in cli("screen", "--scores", path, status=2).err
    assert "either a lab" in cli("screen", status=2).err
    assert "Leave them out" in cli("screen", "--scores", path, "--drug", "oxacillin", status=2).err
    assert "fixed at" in cli("screen", "--scores", path, "--rule", "paper", "--alpha", "0.1", status=2).err
    assert "--alpha is 5" in cli("screen", "--scores", path, "--alpha", "5", status=2).err


def test_without_torch_scores_are_screened_and_spectra_name_the_extra(table, tmp_path):
    table.to_csv(tmp_path / "scores.csv")
    script = """
import sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
from maldiscope.cli import main
try:
    main(["screen", "--scores", "scores.csv", "--report", "r.html"])
finally:
    main(["screen", "lab"])
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "changed between 2022 and 2023" in ran.stdout and (tmp_path / "r.html").exists()
    assert ran.returncode == 2 and 'pip install ".[deep]"' in ran.stderr


def test_real_scores_of_three_years_have_scikit_learns_auroc(data):
    from sklearn.metrics import roc_auc_score

    table = pd.concat(
        pd.read_csv(path).assign(date=path.stem) for path in sorted(data.glob("mrsa-scores/*.csv"))
    )
    table = table[::10].assign(isolate=lambda part: range(len(part)))
    found = screen_scores(table)
    assert found.performance.auroc.value == pytest.approx(roc_auc_score(table["y_true"], table["y_pred"]))
    assert found.timeline.periods == ("2022", "2023", "2024")
