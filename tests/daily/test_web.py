"""The API and its guard, and the pages in a real browser."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from builders import wait_until

pytest.importorskip("fastapi")

from fastapi.testclient import TestClient

import maldiscope
from maldiscope.reports.verdicts import verdicts
from maldiscope.web.app import make_app
from maldiscope.web.guard import Guard

TOKEN = "a token of some length"
PAGES = ("/", "/models", "/alarms", "/unmatched", "/upload")
HOSTILE = '</script><script>document.title="run"</script><img src=x>'


def client_of(lab, guard=None, **options):
    return TestClient(make_app(lab, guard, **options), "http://127.0.0.1:8000")


@pytest.fixture
def zipped(hospital, tmp_path):
    """A day's run, with a sample whose name is markup."""
    (run,) = (hospital.write(tmp_path / "day", "date=2023-01-04") / "spectra" / "A").iterdir()
    (run / "runInfo.json").unlink()
    min(run.glob("*/info")).write_text(json.dumps({"AnalyteId": HOSTILE}))
    return run, shutil.make_archive(tmp_path / "run", "zip", run.parent)


def test_an_upload_is_called_as_predict_calls_it_and_only_once(lab, zipped, tmp_path):
    client, body = client_of(lab), (tmp_path / "run.zip").read_bytes()
    first, again = (client.post("/api/runs?name=../run.zip", content=body).json() for _ in range(2))
    calls = client.get("/api/calls").json()["calls"]
    expected = maldiscope.predict(lab, zipped[0]).fillna({"probability": -1})
    assert [(c["sample"], c["call"], c["probability"] or -1) for c in calls] == list(
        expected[["sample", "call", "probability"]].itertuples(index=False)
    )
    assert (first["day"], again["calls"], again["known"]) == ("2023-01-04", 0, first["added"])
    one = client.get(f"/api/calls/{calls[0]['id']}").json()
    assert len(one["spectrum"]["mz"]) > 10_000 and one["regions"]
    assert (lab.folder / "calls" / f"{calls[0]['run']}.csv").exists()
    assert client.get("/api/calls/999").status_code == 404


def test_a_broken_spot_is_on_the_receipt_and_its_row_goes_when_it_is_repaired(lab, zipped, tmp_path):
    client, fid = client_of(lab), max(zipped[0].rglob("fid"))
    fid.write_bytes(fid.read_bytes()[:1_000])
    broken = Path(shutil.make_archive(tmp_path / "broken", "zip", tmp_path / "day")).read_bytes()
    receipt = client.post("/api/runs?name=broken.zip", content=broken).json()["detail"]
    assert (
        "holds 250 of" in receipt
        and "results.csv" in receipt
        and "holds 250 of" in client.get("/api/calls").text
    )
    client.post("/api/runs", content=(tmp_path / "run.zip").read_bytes())
    assert "holds 250 of" not in client.get("/api/calls").text


def test_a_call_is_shown_with_its_test_result_and_the_open_alarm(drifted, hospital):
    client = client_of(drifted)
    truth = {row.sample: row.result for row in hospital.results("date>=2023").itertuples()}
    calls = [
        c
        for tens in range(20, 50)
        for c in client.get(f"/api/samples?sample=sim-a-000{tens}").json()["calls"]
    ]
    scored = [call for call in calls if call["probability"]]
    assert len(scored) > 50 and all(call["test_result"] == truth[call["sample"]] for call in scored)
    wrong = next(call for call in reversed(scored) if {call["call"], call["test_result"]} == {"R", "S"})
    page = client.get(f"/calls/{wrong['id']}").text
    assert "call was wrong" in page and "Open alarm since" in page
    clone = hospital.isolates.query("lineage == 'clone'")["sample"]
    assert len(drifted.alarms()[0].samples) == 8 and clone.isin(drifted.alarms()[0].samples).sum() >= 7


def test_the_combined_call_counts_and_a_bad_spot_only_without_a_good_one():
    def row(sample, spot, call, reason="", drug="oxacillin"):
        names = {"run": "r", "day": "d", "key": spot, "species": drug and "sau", "acquired_at": spot}
        return names | {
            "sample": sample,
            "spot": spot,
            "call": call,
            "reason": reason,
            "drug": drug,
            "probability": 0.5 if drug else None,
        }

    rows = [
        *(row("1", "A1", "S"), row("1", "A2", "no-call"), row("1", "combined", "no-call")),
        *(row("2", "B1", "no-call", "failed quality", ""), row("2", "B2", "R")),
        row("3", "C1", "no-call", "failed quality", ""),
    ]
    assert [(each.call["spot"], each.is_unusable) for each in verdicts(rows)] == [
        ("combined", False),
        ("B2", False),
        ("C1", True),
    ]


def test_bad_and_large_uploads_are_refused(lab):
    client, before = client_of(lab, max_upload_bytes=1_000), lab.status().spectra
    assert "No usable spectrum" in client.post("/api/runs", content=b"no zip").json()["detail"]
    assert (
        "holds no spectrum"
        in client.post("/api/runs?name=r.csv", content=b"sample,CIP\n1,R\n").json()["detail"]
    )
    assert client.post("/api/runs", content=bytes(1_001)).status_code == 413
    assert client.post("/api/runs", content=iter([bytes(600)] * 2)).status_code == 413
    assert lab.status().spectra == before


def test_the_api_gives_health_alarms_and_status_as_its_schema_lists_them(drifted):
    client = client_of(drifted)
    assert {"/api/calls", "/api/runs", "/api/alarms"} < set(client.get("/api/openapi.json").json()["paths"])
    (health,) = client.get("/api/models").json()["health"]
    assert [each["quarter"] for each in health["quarters"]] == ["2023-Q1", "2023-Q2", "2023-Q3"]
    assert client.get("/api/alarms").json()["alarms"][0]["cause"] == "population"
    assert client.get("/api/status").json()["spectra"] == len(drifted.facts())


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example"}, 400),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_foreign_hosts_and_cross_site_writes_are_refused(drifted, tmp_path, headers, status):
    lab = maldiscope.backup(drifted, tmp_path / "lab")
    assert client_of(lab).post("/api/alarms/1/acknowledge", headers=headers).status_code == status
    assert bool(lab.alarms()[0].acknowledged) == (status == 200)


def test_any_other_address_needs_a_token(cli, lab):
    assert "needs a token" in cli("serve", lab.folder, "--host", "0.0.0.0", status=2).err
    client = client_of(lab, Guard("0.0.0.0", TOKEN))
    assert {client.get(path).status_code for path in (*PAGES, "/api/status", "/api/openapi.json")} == {401}
    assert client.get("/api/status", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert (
        client.post("/sign-in", data={"token": TOKEN}).status_code == client.get("/alarms").status_code == 200
    )


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def visiting(browser, lab):
    """A tab on the lab's real server. Nothing may be asked of another address, and no script may fail."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen([sys.executable, "-m", "maldiscope", "serve", lab.folder, "--port", str(port)])
    try:
        wait_until(answers)
        page, asked, errors = browser.new_page(base_url=f"http://127.0.0.1:{port}"), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors and all(url.startswith(f"http://127.0.0.1:{port}/") for url in asked)
    finally:
        server.kill()
        server.wait()


def test_every_page_of_an_empty_lab_says_what_is_missing(browser, tmp_path):
    with visiting(browser, maldiscope.Lab.open(tmp_path / "lab", create=True)) as page:
        for path, words in zip(PAGES, ("no calls", "no model", "no alarm", "0 of 0", "zip"), strict=True):
            assert page.goto(path).ok and words in page.inner_text("body")


def test_from_an_upload_to_a_well_to_its_explanation(browser, lab, zipped):
    with visiting(browser, lab) as page:
        page.goto("/upload")
        page.set_input_files("input[type=file]", zipped[1])
        page.click("button")
        page.click("text=See the calls")
        page.wait_for_url("**/?day=2023-01-04")
        page.locator(".chart .textpoint").first.click(force=True)
        page.wait_for_url("**/calls/*")
        assert page.locator(".chart .main-svg").count() and "Why" in page.inner_text("main")
        page.fill("input[type=search]", HOSTILE)
        page.keyboard.press("Enter")
        page.get_by_role("link", name=HOSTILE).first.click()
        assert page.inner_text("h1") == HOSTILE and HOSTILE in page.title()
        assert page.locator("img").count() == 0


def test_an_alarm_is_acknowledged_with_a_click(browser, drifted, tmp_path):
    lab = maldiscope.backup(drifted, tmp_path / "lab")
    with visiting(browser, lab) as page:
        page.goto("/models")
        assert page.locator(".chart.js-plotly-plot").count() == 4
        page.click("text=Alarms (1)")
        page.click("button")
        page.wait_for_selector("text=acknowledged on")
    assert lab.alarms()[0].acknowledged
