"""The JSON API."""

import re
import tempfile
from collections.abc import AsyncIterator
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from maldiscope.files import plain
from maldiscope.lab import Lab
from maldiscope.workflows import bench
from maldiscope.workflows.calling import as_reported
from maldiscope.workflows.monitor import acknowledge, last_monitoring

Number = Annotated[int, fastapi.Path(ge=1, lt=2**62)]
_FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


def api_routes(lab: Lab, max_upload_bytes: int, site: str | None) -> APIRouter:
    """The routes under /api."""
    routes = APIRouter()

    @routes.get("/calls")
    def calls(day: date | None = None) -> dict[str, Any]:
        """A day's calls; by default, those of the latest day that has any."""
        found = bench.day_of_calls(lab, day)
        return vars(found) | {"calls": list(map(as_reported, found.calls))}

    @routes.get("/samples")
    def find(sample: str) -> dict[str, Any]:
        """The calls of the first 20 lab numbers that hold this text."""
        return {"calls": list(map(as_reported, bench.calls_of_sample(lab, sample)))}

    @routes.get("/calls/{number}")
    def call(number: Number) -> dict[str, Any]:
        """One call with its raw spectrum and the regions behind it."""
        if not (found := bench.call_in_full(lab, number)):
            raise HTTPException(404, f"There is no call {number}.")
        spectrum = found.spectrum and {
            "mz": found.spectrum.mz.tolist(),
            "intensity": found.spectrum.intensity.tolist(),
        }
        regions = found.explained.regions.to_dict("records") if found.explained else []
        return as_reported(found.call) | {"spectrum": spectrum, "regions": regions}

    @routes.get("/models")
    def models() -> dict[str, Any]:
        """The active models, and each one's health by quarter as the monitor last found it."""
        found = last_monitoring(lab)
        health = [each.to_json() for each in (found.health if found else ())]
        active = [each | {"path": each["path"].name} for each in bench.active_models(lab)]
        return dict(plain({"models": active, "health": health, "monitored_until": found and found.until}))

    @routes.get("/alarms")
    def alarms() -> dict[str, Any]:
        """Every alarm, oldest first."""
        return {"alarms": [alarm.to_json() for alarm in lab.alarms()]}

    @routes.post("/alarms/{number}/acknowledge")
    def acknowledge_alarm(number: Number) -> dict[str, Any]:
        """Mark an alarm as seen."""
        acknowledge(lab, number)
        return {"page": "/alarms"}

    @routes.get("/status")
    def status() -> dict[str, Any]:
        """Counts, pairs, and the first 200 of whatever is unmatched."""
        return lab.status(brief=True).to_json()

    @routes.post("/runs", openapi_extra=_FILE_BODY)
    async def upload(request: Request, name: str = "run.zip") -> dict[str, Any]:
        """Ingest and call a run. The body is a zip or one spectrum, and `name` is that file's name."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / (re.sub(r"[^\w .+-]", "_", name[-100:]).strip(". ") or "run.zip")
            with path.open("wb") as file:
                async for chunk in limited_body(request, max_upload_bytes):
                    file.write(chunk)
            done = await run_in_threadpool(bench.upload, lab, path, site)
        return done | {"page": f"/?day={done['day']}" if done["day"] else "/unmatched"}

    return routes


async def limited_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body's chunks. One that is too long is refused by its stated length, or as soon as it passes the limit."""
    too_long, stated, total = (
        HTTPException(413, f"That is more than the limit of {limit:,} bytes."),
        request.headers.get("content-length", ""),
        0,
    )
    if stated.isdigit() and int(stated) > limit:
        raise too_long
    async for chunk in request.stream():
        if (total := total + len(chunk)) > limit:
            raise too_long
        yield chunk
