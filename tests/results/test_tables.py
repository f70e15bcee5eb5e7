from datetime import date, datetime

import openpyxl
import pytest
from builders import write
from hypothesis import given
from hypothesis import strategies as st

from maldiscope.errors import InputError
from maldiscope.results import names
from maldiscope.results.breakpoints import possible_categories, read_breakpoints
from maldiscope.results.dates import parse_dates
from maldiscope.results.identifications import identify, read_identifications
from maldiscope.results.reading import TableOptions, read_results
from maldiscope.results.values import Measurement, Unreadable, parse_value

CLEAN = {
    ("000123", "p1", date(2024, 2, 1), "Staphylococcus aureus", "oxacillin", "R"),
    ("NA", "p2", date(2024, 3, 15), "Escherichia coli", "ciprofloxacin", "S"),
}
FORMS = {
    "long": """
        sample,patient,date,species,drug,result
        000123,p1,2024-02-01,Staphylococcus aureus,oxacillin,R
        NA,p2,2024-03-15,Escherichia coli,ciprofloxacin,S""",
    "German, with title and footer": """
        Mikrobiologie Export;;;
        Erstellt am 01.04.2024

        Labornummer;Patientennummer;Entnahmedatum;Erreger;Antibiotikum;Ergebnis;Name
        000123;p1;01.02.2024;S. aureus;Oxacillin;resistent;Müller
        ;;;;;;
        NA;p2;15. März 2024;E.coli;Ciprofloxacin;sensibel;"a;b"
        Summe;2;;;;;""",
    "French, wide": """
        N° échantillon\tIPP\tDate de prélèvement\tEspèce\tOxacilline\tCiprofloxacine
        000123\tp1\t1er février 2024\tSTAPHYLOCOCCUS AUREUS\tRésistant\t-
        NA\tp2\t15/03/2024 14:30\tEscherichia  coli\t\t s""",
    "Spanish": """
        Muestra|Paciente|Fecha|Microorganismo|Antibiótico|Resultado
        ="000123"|p1|1 de febrero de 2024|sau|Oxacilina|Resistente
        NA|p2|15-mar-24|eco|Ciprofloxacino|Sensible""",
    "WHONET, American dates": """
        Identification number,Specimen number,Organism,Specimen date,Last name,First name,OXA_ND1,CIP_NM
        p1,000123,sau,2/1/2024 9:00 AM,x,S.,R,
        p2,NA,ECO,3/15/2024,y,R.,,<=.25 S""",
}


def facts(table):
    return {
        (r.entry.sample, r.entry.patient, r.entry.day, r.entry.species, r.drug, r.value)
        for r in table.results
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_tables_as_labs_save_them(tmp_path, form, encoding):
    table = read_results(write(tmp_path / "t.csv", FORMS[form], encoding))
    assert facts(table) == CLEAN
    assert len(table.entries) == 2


def test_excel_keeps_a_censored_mic_far_down_a_column_of_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Results 2024"])
    book.active.append(["sample", "date", "species", "CIP"])
    for number in range(1500):
        book.active.append([number, datetime(2024, 2, 1), "eco", 0.25])
    book.active.append(["000123", datetime(2024, 2, 1, 9), "eco", ">32"])
    book.create_sheet("Legend").append(["R means resistant"])
    book.save(tmp_path / "t.xlsx")
    table = read_results(tmp_path / "t.xlsx")
    found = [(r.entry.sample, r.entry.day, r.value, r.method) for r in table.results[-2:]]
    assert found == [("1499", date(2024, 2, 1), "0.25", "mic"), ("000123", date(2024, 2, 1), ">32", "mic")]
    assert any("Legend" in note for note in table.notes)


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        ("R", ["R", "r", "Resistant", "NS", "pos", "TRUE", ">=32 R", "R (>32)", "R(2)"]),
        ("S", ["S", "susceptible", "sensitive", "SDD", "neg", "false", "<=0.25 S"]),
        ("I", ["I", "intermediate"]),
        (None, ["", "-", "NA", "R(1), S(1)", "–"]),
        (Measurement("<=", 0.25), ["<=.25", "≤0,25", "<= 0.25", "=<0.25", "<=2.5E-01"]),
        (Measurement("<=", 8, "mic"), ["<=8/4", "≤8 mg/L"]),
        (Measurement("", 22, "disk"), ["22 mm"]),
    ],
)
def test_values(value, texts):
    assert [parse_value(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize("text", ["R?", "R/S", "S/I", "not resistant", "pending", "1-2", "-1", "+"])
def test_a_doubtful_value_is_never_guessed(text):
    with pytest.raises(Unreadable):
        parse_value(text)


def test_zeros_and_ones_depend_on_their_column(tmp_path):
    table = read_results(
        write(
            tmp_path / "t.csv",
            """
            sample,species,ESBL,oxacillin,ciprofloxacin,gentamicin,amikacin,newdrug,age
            a,sau,+,1,1,1,22,R,1
            b,sau,0,0,0.5,1,8,S,0""",
        )
    )
    found = {(r.entry.sample, r.drug): (r.value, r.method) for r in table.results}
    assert [found["a", drug] for drug in ("ESBL", "oxacillin", "newdrug")] == [("R", None)] * 3
    assert [found["a", drug] for drug in ("ciprofloxacin", "gentamicin", "amikacin")] == [
        ("1", "mic"),
        ("1", "mic"),
        ("22", None),
    ]
    assert ("a", "age") not in found
    assert any("oxacillin holds only 0 and 1" in note for note in table.notes)


def test_ids_lose_a_point_zero_only_if_all_have_it(tmp_path):
    table = read_results(write(tmp_path / "t.csv", "sample,patient,CIP\n12.0,7.0,R\n12.1,8.0,S"))
    assert [(entry.sample, entry.patient) for entry in table.entries] == [("12.0", "7"), ("12.1", "8")]


def test_day_and_month_are_never_swapped_silently():
    with pytest.raises(InputError, match="--date-order"):
        parse_dates(["01/02/2024", "03/04/2024"])
    with pytest.raises(InputError, match="opposite"):
        parse_dates(["13/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match="not in the order"):
        parse_dates(["13/02/2024"], "mdy")
    assert parse_dates(["01/02/2024"], "mdy") == {"01/02/2024": datetime(2024, 1, 2)}
    texts = [
        "45323",
        "20240201",
        "2024/2/1",
        "Thursday, February 1, 2024",
        "01FEB2024",
        "2024-02-01T00:00:00+01:00",
    ]
    assert set(parse_dates(texts).values()) == {datetime(2024, 2, 1)}


def test_bad_rows_are_listed_and_the_rest_are_read(tmp_path):
    text = """
        sample,date,species,drug,result
        a,2024-02-31,eco,CIP,R
        ,2024-02-01,eco,CIP,R
        1.23E+11,2024-02-01,eco,CIP,R
        b,2024-02-01,eco,CIP,0,25
        c,2024-02-01,eco,CIP,pending
        d,2024-02-01,eco,CIP,S"""
    table = read_results(write(tmp_path / "t.csv", text))
    assert [r.entry.sample for r in table.results] == ["d"]
    reasons = {place[-1]: reason for place, reason in table.rejected}
    for line, cause in zip(
        "23456", ["no date", "no lab number", "rounded", "6 cells", "pending"], strict=True
    ):
        assert cause in reasons[line]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,y\n1,2", {}, "--column sample="),
        ("sample,result\n1,R", {}, "--drug"),
        ("sample,species,drug,probability,call\n1,eco,CIP,0.9,R", {}, "predictions"),
        ("sample,species,CIP\n1,eco,R", {"species": "sau"}, "names its own species"),
        ("sample,site,CIP\n1,urine,R", {"site": "Basel"}, "body sites"),
        ("sample,Date of birth\n1,2", {"keep": ("date of birth",)}, "never stored"),
        ('sample,species,CIP\n1,"eco,R\n2,eco,S\n3,eco,S', {}, "line 2.*not closed"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_results(write(tmp_path / "t.csv", text), TableOptions(**options))


def test_a_name_that_is_nearly_a_known_one_is_kept_as_typed():
    assert names.species_name("Staphylococcus aureos") == "Staphylococcus aureos"
    assert names.species_name("Klebsiella pneumoniae complex") == "Klebsiella pneumoniae complex"
    assert names.drug_name("Cefotaxim/Clav") == "Cefotaxim/Clav"
    assert names.species_name("Eschericia Coli") == "Escherichia coli"


@pytest.mark.parametrize("table", ["species", "drugs"])
def test_no_synonym_has_two_meanings(table):
    for row in names._rows(table):
        for synonym in filter(None, [row["name"], *row["synonyms"].split("|")]):
            assert names._synonyms(table)[names.fold(synonym)] == row["name"]


@pytest.mark.parametrize(
    ("text", "method", "year", "expected"),
    [
        ("0.25", "mic", 2024, "S"),
        ("0.5", "mic", 2024, "I"),  # equal to "R >"
        ("0.5", "mic", 2015, "S"),
        ("0.5", "mic", None, "IS"),
        ("0.5", "mic", 2001, ""),
        ("1", "mic", 2024, "R"),
        (">0.5", "mic", 2024, "R"),
        (">=0.5", "mic", 2024, "IR"),
        ("<=1", "mic", 2024, "RS"),
        ("<=0.25", "mic", 2024, "S"),
        ("25", "disk", 2024, "S"),
        ("22", "disk", 2024, "I"),
        ("<=6", "disk", 2024, "R"),
    ],
)
def test_breakpoints(tmp_path, text, method, year, expected):
    table = """
        species;drug;method;S;R;year
        E. coli;CIP;mic;0,5;1;2010
        E. coli;CIP;mic;0,25;0,5;2017
        *;CIP;disk;25;22;"""
    breakpoints, found = read_breakpoints(write(tmp_path / "b.csv", table)), parse_value(text)
    measured = Measurement(found.sign, found.value, method)
    assert possible_categories(breakpoints, "Escherichia coli", "ciprofloxacin", year, measured) == set(
        expected
    )


def test_clsi_limits_and_rounded_dilutions(tmp_path):
    (limit,) = read_breakpoints(write(tmp_path / "b.csv", "drug,S<=,R>=\nPEN,0.12,2"))
    assert [limit.categories(Measurement("", mic, "mic")) for mic in (0.125, 1, 2)] == [{"S"}, {"I"}, {"R"}]


def test_a_report_of_wells_belongs_to_one_run(tmp_path):
    text = """
        E1;;+++;Escherichia coli;562;u;2,30
        E2;;-;not reliable identification;E1;u;1.62
        A1;;-;Proteus mirabilis;584;u;1.69"""
    report = read_identifications(write(tmp_path / "r.csv", text))
    spots = [("run", well, f"s{well}", None) for well in ("E1", "E2", "A1", "B1")]
    assert identify(report, spots) == ({0: "Escherichia coli", 1: None, 2: None}, [])
    with pytest.raises(InputError, match="2 runs"):
        identify(report, [*spots, ("other", "E1", "x", None)])


CELLS = st.sampled_from(
    [
        "sample",
        "date",
        "CIP",
        "drug",
        "result",
        "species",
        "R",
        "1",
        "0",
        "+",
        "",
        '"',
        "1/2/2024",
        "<=",
        "\n",
    ]
)


@given(
    st.lists(st.lists(CELLS | st.text(max_size=6), max_size=5), max_size=6),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_any_table_gives_results_or_a_clear_error(tmp_path_factory, rows, separator, with_header):
    rows = [["sample", "date", "species", "CIP"]] * with_header + rows
    path = write(tmp_path_factory.getbasetemp() / "any.csv", [separator.join(row) for row in rows])
    try:
        table = read_results(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(r.entry.sample and parse_value(r.value) for r in table.results)


def test_real_tables(data):
    whonet = read_results(data / "tables" / "whonet.csv")
    first = next(iter(whonet.entries))
    assert (len(whonet.entries), first.sample, first.patient, first.species) == (
        500,
        "1748",
        "fe41d7bafa",
        "Streptococcus pneumoniae",
    )
    assert {("ceftazidime", "R"), ("ESBL", "S")} <= {
        (r.drug, r.value) for r in whonet.results if r.entry == first
    }
    driams = read_results(data / "driams" / "B-2018_clean.csv")
    counted = {value: sum(r.value == value for r in driams.results) for value in "RSI"}
    assert counted == {"R": 5895 + 363, "S": 29757 + 1328, "I": 268}
    assert not whonet.rejected and not driams.rejected


def test_real_identification_reports(data):
    found = {
        path.stem: [line.species for line in read_identifications(path)]
        for path in data.glob("tables/biotyper*")
    }
    assert found["biotyper"] == [None, "Escherichia coli", "Kosakonia cowanii"]
    assert found["biotyper_empty"] == [None]
    assert found["biotyper_fixNA_51"] == ["Enterococcus faecalis", None]
    assert found["biotyper_unknown"] == [None, None, *["Faecalibacterium prausnitzii"] * 2]
