"""What labs really export, and the slips that their users make."""

import pytest
from builders import write, write_sample
from openpyxl import Workbook

import maldiscope
from maldiscope.results.columns import is_personal
from maldiscope.results.names import species_name
from maldiscope.results.reading import read_results

HEADER = "sample,patient,date,species,OXA"


@pytest.fixture
def lab(tmp_path):
    write_sample(tmp_path / "runs" / "new", "X-001", 0)
    write_sample(tmp_path / "runs" / "old", "X-001", 1, day="2022-03-05")
    table = write(tmp_path / "t.csv", [HEADER, "001,P1,2024-03-05,sau,R"])
    maldiscope.ingest(tmp_path / "lab", tmp_path / "runs", results=table, id_pattern=r"(\d+)$")
    return maldiscope.Lab.open(tmp_path / "lab")


def test_the_next_export_undoes_no_amendment_and_its_own_corrections_are_listed(lab, tmp_path):
    maldiscope.amend(lab, sample="001", drug="OXA", result="S")
    rows = [HEADER, "001,P1,2024-03-05,sau,R", "002,P2,2024-03-06,sau,S"]
    assert maldiscope.ingest(lab, results=write(tmp_path / "u.csv", rows)).corrections == []
    assert lab.cohort("sau", "OXA").y.tolist() == [False]
    done = maldiscope.ingest(lab, results=write(tmp_path / "v.csv", [*rows[:2], rows[2][:-1] + "R"]))
    assert (
        done.corrections == ["002, oxacillin: S is now R"] and "2 spectra, 1 have a result" in done.matching
    )


def test_slips_are_refused_and_change_nothing(cli, lab, tmp_path):
    before = len(lab.audit_log())
    for words, cause in (
        (["exclude", lab.folder, "--sample", "X-001"], "recurs"),
        (
            ["amend", lab.folder, "--sample", "001", "--drug", "oxacilin", "--result", "S"],
            "results for: oxacillin",
        ),
        (["train", lab.folder, "--species", "sau", "--drug", "oxacilin"], "here are: oxacillin"),
        (["ingest", tmp_path / "runs", lab.folder], "comes first"),
        (["watch", tmp_path / "runs", lab.folder, "--once"], "comes first"),
        (["qc", lab.folder, "-o", tmp_path / "q.xlsx"], "ends in .csv"),
    ):
        assert cause in cli(*words, status=2).err
    assert len(lab.audit_log()) == before and not maldiscope.Lab.exists(tmp_path / "runs")
    assert maldiscope.exclude(lab, sample="X-001", where="date=2022") == 1


def test_watch_tells_of_a_workbook_at_once_and_leaves_status_true(lab, tmp_path):
    book, told = Workbook(), []
    book.active.append(["Vorgang", "Keim", "OXA"])
    write(tmp_path / "in" / "same.csv", (tmp_path / "t.csv").read_text())
    book.save(tmp_path / "in" / "odd.xlsx")
    assert maldiscope.watch(lab, tmp_path / "in", once=True, settle_s=0, tell=told.append).waiting == 0
    assert any("Vorgang, Keim, OXA" in line for line in told)
    maldiscope.forget(lab, import_number=1)
    assert lab.status().spectra == 0


@pytest.mark.parametrize(
    "title", ["Pat.-Name", "Name, Vorname", "Nom usuel", "Né(e) le", "DDN", "Versichertennummer"]
)
def test_personal_headers_are_known(title):
    assert is_personal(title)


@pytest.mark.parametrize("title", ["Organism name", "Ward name", "Nom du germe", "Nominal", "Patient"])
def test_other_names_are_not_personal(title):
    assert not is_personal(title)


def test_two_rows_of_headings_and_a_phenotype_in_the_name(tmp_path):
    rows = [
        "Labornummer;Keim;Oxacillin;;Ciprofloxacin;",
        ";;MHK;SIR;MHK;SIR",
        "7;S. aureus (MRSA);>=4;R;n.g.;S",
    ]
    found = read_results(write(tmp_path / "t.csv", rows))
    assert {(r.drug, r.value) for r in found.results} == {
        ("oxacillin", ">=4"),
        ("oxacillin", "R"),
        ("ciprofloxacin", "S"),
    }
    assert (found.results[0].entry.species, found.rejected) == ("Staphylococcus aureus", [])
    assert species_name("Unlisted thing (MRSA)") == "Unlisted thing (MRSA)"
