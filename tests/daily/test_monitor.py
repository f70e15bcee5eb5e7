"""Monitoring and retraining, on a lab that meets a new clone."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

import maldiscope
from maldiscope.files import write_csv
from maldiscope.resistance.renewal import why_due
from maldiscope.simulation import CalibrationShift, Hospital


def receive(lab, hospital, tmp_path, where="date>=2023", results=None):
    table = (hospital.results(where) if results is None else results).astype(str)
    path = write_csv(tmp_path / "results.csv", list(table), table.itertuples(index=False))
    maldiscope.ingest(lab, [each for each in hospital.spectra(where) if each.intensity.any()], results=path)


def test_a_new_clone_is_one_alarm_with_its_peak_from_the_first_day_it_could_be(cli, drifted, tmp_path):
    lab = maldiscope.backup(drifted, tmp_path / "lab").folder
    (alarm,) = cli("monitor", lab, "--json", "--report", tmp_path / "m.html").json["alarms"]
    day = date.fromisoformat(alarm["date"])
    assert (alarm["cause"], alarm["species"]) == ("population", "Staphylococcus aureus")
    assert abs(alarm["mz"][0] - 4_790) < 15 and date(2023, 1, 1) < day < date(2023, 2, 15)
    assert [len(maldiscope.monitor(lab, until=str(day - timedelta(n))).alarms) for n in (0, 1)] == [1, 0]
    assert alarm["next_step"] in (tmp_path / "m.html").read_text("utf-8")
    assert "(acknowledged)" in cli("monitor", lab, "--acknowledge", alarm["number"]).out
    assert "no alarm 9" in cli("monitor", lab, "--acknowledge", 9, status=2).err


def test_steady_months_raise_nothing_and_a_shift_needs_no_results(hospital, lab, tmp_path):
    assert "No spectrum is newer" in maldiscope.monitor(lab).notes[0]
    shifted = replace(hospital, events=(CalibrationShift("2023-05-01"),))
    receive(lab, shifted, tmp_path, results=shifted.results("date=2023-01..2023-04"))
    (alarm,) = maldiscope.monitor(lab).alarms
    assert alarm.cause == "calibration" and date(2023, 5, 1) <= alarm.date < date(2023, 6, 15)


def test_retraining_one_species_raises_no_alarm_anew(tmp_path):
    events, lab = (CalibrationShift("2022-09-01"),), tmp_path / "lab"
    both = Hospital(
        seed=1, months=11, isolates_per_month=30, species=("sau", "kpn"), sites=("A",), events=events
    )
    receive(lab, both, tmp_path, "date>=2022")
    maldiscope.train(lab, until="2022-06")
    (alarm,) = maldiscope.monitor(lab).alarms
    maldiscope.train(lab, species="sau", drug="OXA")
    assert [(each.date, each.cause) for each in maldiscope.monitor(lab).alarms] == [
        (alarm.date, "calibration")
    ]


def test_errors_over_twice_the_limit_stop_the_calls_once_the_results_have_come(hospital, lab, tmp_path):
    steady = replace(hospital, events=())
    results = steady.results("date>=2023").replace({"result": {"R": "S", "S": "R"}})
    receive(lab, steady, tmp_path, results=results.assign(tested_at="2023-08-10"))
    spectra = list(steady.spectra("date=2023-07"))
    assert maldiscope.monitor(lab, until="2023-08-09").alarms == []
    before = maldiscope.predict(lab, spectra)
    assert [alarm.date for alarm in maldiscope.monitor(lab).alarms] == [date(2023, 8, 10)]
    after = maldiscope.predict(lab, spectra)
    assert {"R", "S"} < set(before["call"]) and set(after["call"]) == {"no-call"}
    assert after["probability"].equals(before["probability"])
    assert after.dropna(subset="probability")["reason"].str.contains("suspended").all()
    maldiscope.forget(lab, import_number=lab.status().imports[-1]["number"])
    maldiscope.monitor(lab)
    assert maldiscope.predict(lab, spectra)["call"].equals(before["call"])


def test_a_challenger_that_has_seen_the_clone_is_promoted_and_can_be_rolled_back(cli, drifted, tmp_path):
    lab = maldiscope.backup(drifted, tmp_path / "lab")

    def active(*options):
        (model,) = (m for m in cli("models", lab.folder, "--json", *options).json["models"] if m["active"])
        return model

    champion = active()
    (outcome,) = cli("retrain", lab.folder, "--json").json["models"]
    assert "alarm" in outcome["due"] and outcome["promoted"] and outcome["contest"]["difference"]["low"] > 0
    challenger = active()
    assert (challenger["model"], challenger["makes_calls"]) == (outcome["challenger"], True)
    assert challenger["last_date"] > "2023-07" and "not due" in cli("retrain", lab.folder).out
    assert active("--rollback")["model"] == champion["model"]
    assert "none to go back to" in cli("models", lab.folder, "--rollback", status=2).err
    assert active("--promote", challenger["number"])["model"] == challenger["model"]
    assert {"alarm", "train", "roll back", "promote"} <= set(lab.audit_log()["action"])


def test_a_challenger_that_misses_the_margin_is_kept_but_not_active(drifted, tmp_path):
    lab = maldiscope.backup(drifted, tmp_path / "lab")
    (outcome,) = maldiscope.retrain(lab, margin=-0.6)
    assert not outcome.promoted and [each["active"] for each in maldiscope.models(lab)] == [True, False]


@pytest.mark.parametrize(
    ("days", "alarm", "reason"),
    [
        (100, None, None),
        (190, None, "six months"),
        (20, 15, "an alarm"),
        (20, -10, None),
        (30, -10, "month's"),
    ],
)
def test_when_a_model_is_due(trained, days, alarm, reason):
    model = maldiscope.Model.load(maldiscope.Lab.open(trained).models()[-1].path)
    end = date.fromisoformat(model.training.last_date)
    due = why_due(model, end + timedelta(days), [end + timedelta(alarm)] if alarm else [])
    assert reason in due if reason else due is None
