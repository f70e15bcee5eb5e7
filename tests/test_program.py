"""The program as a whole, in a process of its own."""

import json
import os
import subprocess
import sys

import pytest

import maldiscope

OFFLINE = """import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os.write(2, f"{event} {arguments}".encode())
        os._exit(9)
sys.addaudithook(refuse)
from maldiscope.__main__ import run
run()"""


def program(*arguments, code=OFFLINE, **variables):
    command = [sys.executable, "-c", code, *arguments]
    ran = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | variables
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_demo_tells_its_story_without_the_network(tmp_path):
    told = json.loads(program("demo", tmp_path / "my démo", "--size", "10", "--jobs", "1", "--json"))
    index = (tmp_path / "my démo" / "index.html").read_text("utf-8")
    files = [name for chapter in told["chapters"] for name in chapter["files"]]
    assert told["report"].endswith("index.html") and "Alarm (calibration)" in index and "Simulated" in index
    assert {"model.html", "calls.csv", "monitor.html"} <= set(files)
    assert all((tmp_path / "my démo" / name).exists() and f'href="{name}"' in index for name in files)


def test_the_demo_touches_no_folder_but_its_own(tmp_path):
    (tmp_path / "lab").mkdir()
    with pytest.raises(maldiscope.MaldiscopeError, match="not empty"):
        maldiscope.demo(tmp_path)


def test_help_imports_nothing_heavy():
    code = f"import atexit, sys; atexit.register(lambda: print(sorted(sys.modules)))\n{OFFLINE}"
    printed = program("--help", code=code)
    assert "'typer'" in printed and not any(f"'{name}'" in printed for name in ("numpy", "pandas", "numba"))


def test_a_windows_code_page_loses_no_output(tmp_path):
    (tmp_path / "t.csv").write_text("sample,species,CIP\n試料-1,eco,R\n", "utf-8")
    maldiscope.ingest(tmp_path / "lab", results=tmp_path / "t.csv")
    assert r"\u8a66\u6599-1" in program("status", tmp_path / "lab", PYTHONIOENCODING="cp1252")
