import pytest
from builders import counts, write, write_sample

from maldiscope import Lab, amend, ingest
from maldiscope.errors import NotEnoughDataError

HEADER = "sample,patient,date,species,drug,result"


@pytest.fixture
def lab(tmp_path):
    return Lab.open(tmp_path / "lab", create=True)


@pytest.fixture
def add(lab, tmp_path):
    """Ingest a table of the given rows."""

    def add_rows(*rows, header=HEADER, **options):
        path = write(tmp_path / f"t{len(list(tmp_path.glob('t*.csv')))}.csv", [header, *rows])
        return ingest(lab, results=path, **options)

    return add_rows


def labelled(lab, species="eco", drug="CIP", by="sample"):
    facts = lab.cohort(species, drug).facts
    return list(zip(facts[by], facts["resistant"].map({True: "R", False: "S"}), strict=True))


@pytest.mark.parametrize("results_first", [True, False])
def test_either_order_of_arrival_matches(lab, add, tmp_path, results_first):
    write_sample(tmp_path / "run", "000123", 0)
    steps = [lambda: add("000123,p,2024-03-04,eco,CIP,R"), lambda: ingest(lab, tmp_path / "run")]
    for step in steps if results_first else steps[::-1]:
        assert lab.status().matched == 0
        step()
    assert labelled(lab) == [("000123", "R")]


def test_a_lab_number_that_recurs_goes_to_its_own_year_and_site(lab, add, tmp_path):
    for number, (site, day) in enumerate([("A", "2023-03-05"), ("A", "2024-03-05"), ("B", "2024-03-05")]):
        ingest(lab, write_sample(tmp_path / f"run{number}", "7", number, day=day), site=site)
    add("7,p,2023-03-04,eco,CIP,R", "7,q,2024-03-04,eco,CIP,S", site="A")
    assert labelled(lab, by="run") == [("run0", "R"), ("run1", "S")]
    add("7,r,2024-03-04,eco,CIP,R", site="B")
    assert labelled(lab, by="run")[2] == ("run2", "R")


def test_an_undated_result_cannot_choose_between_two_years(lab, add, tmp_path):
    for number, day in enumerate(["2023-03-05", "2024-03-05"]):
        ingest(lab, write_sample(tmp_path / f"run{number}", "7", number, day=day))
    add("7,p,,eco,CIP,R")
    assert lab.status().matched == 0
    assert "has no date" in lab.status().ambiguous[0]["reason"]


def test_two_species_in_one_specimen_wait_for_an_identification(lab, add, tmp_path):
    write_sample(tmp_path / "run", "7", 0, "A1")
    write_sample(tmp_path / "run", "7", 1, "A2")
    ingest(lab, tmp_path / "run")
    add("7,p,2024-03-05,eco,CIP,R", "7,p,2024-03-05,kpn,CIP,S")
    assert (lab.status().matched, len(lab.status().ambiguous)) == (0, 2)
    report = write(
        tmp_path / "ids.csv", "A1;;+++;Klebsiella pneumoniae;573;u;2.3\nA2;;+++;Escherichia coli;562;u;2.2"
    )
    ingest(lab, tmp_path / "run", identifications=report)
    assert (labelled(lab, by="spot"), labelled(lab, "kpn", by="spot")) == ([("A2", "R")], [("A1", "S")])


def test_two_isolates_of_one_species_are_told_apart_by_a_pattern(lab, add, tmp_path):
    write_sample(tmp_path / "run", "U1234-1", 0, "A1")
    write_sample(tmp_path / "run", "U1234-2", 1, "A2")
    ingest(lab, tmp_path / "run")
    add("1234,p,2024-03-05,eco,CIP,R,1", "1234,p,2024-03-05,eco,CIP,S,2", header=HEADER + ",isolate")
    assert "--id-pattern" in lab.status().unmatched_spectra[0]["near_miss"]
    amend(lab, id_pattern=r"U(?P<sample>\d+)-(?P<isolate>\d)")
    assert labelled(lab, by="spot") == [("A1", "R"), ("A2", "S")]


def test_lost_zeros_are_a_near_miss_until_a_map_says_otherwise(lab, add, tmp_path):
    ingest(lab, write_sample(tmp_path / "run", "000123", 0))
    add("123,p,2024-03-05,eco,CIP,R")
    assert "leading zeros" in lab.status().unmatched_spectra[0]["near_miss"]
    assert lab.status().unmatched_results == ["123 (Escherichia coli, 2024-03-05)"]
    amend(lab, id_map=write(tmp_path / "map.csv", "instrument id,sample\n000123,123"))
    assert labelled(lab) == [("123", "R")]


def test_the_latest_good_measurement_counts_with_its_replicates(lab, add, tmp_path):
    write_sample(tmp_path / "runs/1", "7", 0, "A1", day="2024-03-04")
    write_sample(tmp_path / "runs/2", "7", 1, "B1", day="2024-03-05")
    write_sample(tmp_path / "runs/2", "7", 2, "B2", day="2024-03-05")
    write_sample(tmp_path / "runs/3", "7", 0, "C1", day="2024-03-06", values=counts(3) % 3)
    assert len(ingest(lab, tmp_path / "runs").flagged) == 1
    add("7,p,2024-03-04,eco,CIP,R")
    assert labelled(lab, by="spot") == [("B1", "R"), ("B2", "R")]
    funnel = {step["step"]: step["count"] for step in lab.status().funnel}
    assert [
        funnel[name] for name in ("read as spectra", "good quality", "latest measurement", "usable isolates")
    ] == [4, 3, 2, 1]


@pytest.fixture
def one(lab, tmp_path):
    ingest(lab, write_sample(tmp_path / "run", "7", 0))
    return lab


def test_the_later_test_counts_whichever_arrives_first(one, add):
    add("7,p,2024-03-05,eco,CIP,R,2024-03-09", header=HEADER + ",tested_at")
    add("7,p,2024-03-05,eco,CIP,S,2024-03-07", header=HEADER + ",tested_at")
    assert labelled(one) == [("7", "R")]


def test_results_with_no_order_are_contradictory_until_amended(one, add):
    add("7,p,2024-03-05,eco,CIP,R", "7,p,2024-03-05,eco,CIP,S")
    assert one.status().contradictory[0]["values"] == "R and S"
    with pytest.raises(NotEnoughDataError, match="contradict"):
        labelled(one)
    amend(one, sample="7", drug="cip", result="S")
    assert labelled(one) == [("7", "S")]


def test_a_correction_replaces_the_result_and_the_old_table_cannot_undo_it(one, add):
    add("7,p,2024-03-05,eco,CIP,R")
    assert add("7,p,2024-03-05,eco,CIP,S").results_corrected == 1
    assert add("7,p,2024-03-05,eco,CIP,R").results_known == 1
    assert labelled(one) == [("7", "S")]
    (detail,) = one.audit_log().query("action == 'correct'")["detail"]
    assert (detail["old"], detail["new"]) == (["R"], ["S"])


@pytest.mark.parametrize(("meaning", "label"), [("susceptible", "S"), ("resistant", "R")])
def test_i_is_left_out_until_its_meaning_is_given(one, add, meaning, label):
    assert '1 results are "I"' in add("7,p,2024-03-05,eco,CIP,I").notes[0]
    assert one.status().left_out_results == {"I": 1}
    add("7,p,2024-03-05,eco,CIP,I", i_means=meaning)
    assert labelled(one) == [("7", label)]
    assert one.cohort("eco", "CIP").meaning_of_i == meaning


def test_mics_wait_for_breakpoints_and_one_that_spans_them_stays_out(one, add, tmp_path):
    add("7,p,2024-03-05,eco,CIP,>0.5", "7,p,2024-03-05,eco,GEN,<=4", "7,p,2024-03-05,eco,AMK,16")
    assert one.status().left_out_results == {"no breakpoint": 2, "number": 1}
    table = write(
        tmp_path / "b.csv", "drug,method,S,R\nCIP,mic,0.25,0.5\nGEN,mic,2,2\nAMK,mic,8,8\nAMK,disk,15,15"
    )
    amend(one, breakpoints=table, numbers="disk")
    assert (labelled(one), labelled(one, drug="AMK")) == ([("7", "R")], [("7", "S")])
    assert one.status().left_out_results == {"censored": 1}


def test_merged_names_count_as_one(one, add):
    add("7,p,2024-03-05,Enterobacter kobei,CTX,R")
    amend(
        one,
        merge_drugs={"ceftriaxone": ["cefotaxime"]},
        merge_species={"E. cloacae complex": ["E. kobei", "E. cloacae"]},
    )
    assert labelled(one, "Enterobacter cloacae complex", "CRO") == [("7", "R")]


def test_column_names_are_remembered_and_kept_columns_select(one, add, tmp_path):
    header = "Auftrag,Keimname,CIP,Einsender"
    add("6,eco,S,x", header=header, columns={"sample": "Auftrag", "species": "Keimname"}, keep=["Einsender"])
    add("7,eco,R,ICU", header=header)
    assert len(one.cohort("eco", "CIP", where="einsender=icu")) == 1
