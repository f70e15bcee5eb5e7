"""The pages."""

from datetime import date
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from plotly.offline import get_plotlyjs

from maldiscope.drift.monitoring.replay import Monitoring
from maldiscope.lab import Lab
from maldiscope.reports.bench import day_page, isolate_page, models_table, search_page, unmatched_page
from maldiscope.reports.monitoring import alarm_blocks, caveats_of, health_blocks
from maldiscope.reports.page import Block, Button, Link, Page, Text
from maldiscope.reports.verdicts import cautions
from maldiscope.web.api import Number
from maldiscope.workflows.bench import active_models, call_in_full, calls_of_sample, day_of_calls
from maldiscope.workflows.monitor import last_monitoring


def page_routes(lab: Lab, max_upload_bytes: int) -> APIRouter:
    """The routes that answer with HTML."""
    routes = APIRouter()

    def alerts(calls: list[dict[str, Any]]) -> list[str]:
        return cautions(calls, lab.alarms(), active_models(lab))

    def shown(page: Page, status: int = 200) -> Response:
        waiting = sum(not alarm.acknowledged for alarm in lab.alarms())
        names = {
            "Runs": "/",
            "Models": "/models",
            f"Alarms ({waiting})" if waiting else "Alarms": "/alarms",
            "Unmatched": "/unmatched",
            "Upload": "/upload",
        }
        return HTMLResponse(page.html([Link(*each) for each in names.items()]), status)

    @routes.get("/")
    def runs(day: date | None = None) -> Response:
        found = day_of_calls(lab, day)
        return shown(day_page(**vars(found), alerts=alerts(found.calls)))

    @routes.get("/calls/{number}")
    def isolate(number: Number) -> Response:
        if not (found := call_in_full(lab, number)):
            return shown(
                Page("No such call", "", [Text("It may have been replaced. Search for its lab number.")]), 404
            )
        return shown(isolate_page(**vars(found), alerts=alerts([found.call])))

    @routes.get("/samples")
    def find(sample: str = "") -> Response:
        found = calls_of_sample(lab, sample)
        return shown(search_page(sample.strip(), found, alerts(found)))

    def monitored(title: str, blocks: list[Block], found: Monitoring | None) -> Response:
        subtitle = f"Last checked on {found.until}." if found else "The monitor has not run yet."
        return shown(Page(title, subtitle, blocks, caveats_of(found) if found else ()))

    @routes.get("/models")
    def health() -> Response:
        found = last_monitoring(lab)
        return monitored(
            "Models", [models_table(active_models(lab)), *(health_blocks(found) if found else ())], found
        )

    @routes.get("/alarms")
    def alarms() -> Response:
        blocks = alarm_blocks(
            lab.alarms(), lambda alarm: Button("Acknowledge", f"/api/alarms/{alarm.number}/acknowledge")
        )
        return monitored("Alarms", blocks, last_monitoring(lab))

    @routes.get("/unmatched")
    def unmatched() -> Response:
        return shown(unmatched_page(lab.status(brief=True).to_json()))

    @routes.get("/upload")
    def upload() -> Response:
        told = Text(
            "Choose a zip of a run's folder, or one spectrum, of up "
            f"to {max_upload_bytes >> 20} MB. It is stored and called."
        )
        return shown(
            Page("Upload a run", "", [told, Button("Upload", "/api/runs", ".zip,.txt,.csv,.mzml,.mzxml,.gz")])
        )

    @routes.get("/plotly.js")
    def plotly() -> Response:
        return Response(
            get_plotlyjs(), media_type="text/javascript", headers={"Cache-Control": "private, max-age=86400"}
        )

    return routes
