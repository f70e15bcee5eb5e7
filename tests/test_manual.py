"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer

import maldiscope
from maldiscope.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NEED_TORCH = ("screening.md", "synthesis.md")
# What is added to a command so that it ends, and soon. A server is only parsed here.
SHORTER = {
    "watch": "--once --settle 0",
    "validate": "--repeats 1 --learners svm --jobs 1",
    "synth evaluate": "-n 50 --no-detector",
    "synth augment": "--repeats 1",
    "serve": "--help",
}


def examples(page):
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text("utf-8"))


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The files that the examples name. Two sites, with one lab number and one patient renamed to suit."""
    root = tmp_path_factory.mktemp("a désk")
    hospital = maldiscope.Hospital(
        seed=8, months=27, isolates_per_month=7, species=("sau", "eco"), bad_spots=0
    )
    hospital.isolates.loc[0, "patient"] = "P17"
    hospital.isolates.loc[
        hospital.isolates.query("species == 'Staphylococcus aureus'").index[:2], "sample"
    ] = ["000123", "00123"]
    hospital.write(root, "date<2024-03-20").joinpath("results.csv").unlink()
    hospital.results("date<2024-03-20").to_excel(root / "results.xlsx", index=False)
    shutil.copytree(
        hospital.write(root / "incoming", "date>=2024-03-20") / "spectra", root / "runs" / "today"
    )
    for site in hospital.sites:
        maldiscope.ingest(root / "lab", root / "spectra" / site, site=site, results=root / "results.xlsx")
    maldiscope.train(root / "lab", species="sau", drug="OXA")
    scores = hospital.results().query("drug == 'oxacillin'").rename(columns={"result": "class"})
    scores["score"] = (scores["class"] == "R") + scores.index.to_series().mod(7) / 5
    pd.DataFrame(scores[["class", "date", "score"]]).to_csv(root / "scores.csv", index_label="isolate")
    return root


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "driams.md"], ids=lambda p: p.name
)
def test_examples_run(page, desk, cli, tmp_path, monkeypatch):
    if page.name in NEED_TORCH:
        pytest.importorskip("torch")
    maldiscope.backup(desk / "lab", tmp_path / "lab")
    for path in (each for each in desk.iterdir() if each.name != "lab"):
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            more = SHORTER.get(words[0]) or SHORTER.get(" ".join(words[:2]), "")
            assert program == "maldiscope" and cli(*words, *more.split()).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    names = [*typer.main.get_command(app).commands, *maldiscope.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []
    assert all(callable(getattr(maldiscope, name)) for name in maldiscope.__all__)
