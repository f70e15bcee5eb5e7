"""List a lab's models, promote one, or roll one back."""

from typing import Any

from maldiscope.errors import InputError
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.lab.registry import StoredModel
from maldiscope.workflows.panel import Panel, load_stored_model


def models(
    lab: Lab | PathLike,
    *,
    promote: int | None = None,
    rollback: bool = False,
    species: str | None = None,
    drug: str | None = None,
) -> list[dict[str, Any]]:
    """List a lab's models, after making number `promote` active, or rolling one pair back to its earlier model."""
    lab = Lab.open(lab)
    if promote is not None and rollback:
        raise InputError("Give either --promote or --rollback.")
    if promote is not None:
        lab.registry.promote(promote)
    if rollback:
        panel = Panel.open(lab)
        fitting = panel.fitting(species, drug)
        if len(fitting) > 1:
            raise InputError(
                f"{len(fitting)} models are active. Name the one to roll back with --species and --drug."
            )
        lab.registry.roll_back(panel.numbers[fitting[0].name])
    return [describe(each) for each in lab.models(active_only=False) if each.drug]


def describe(stored: StoredModel) -> dict[str, Any]:
    """A lab's model as `models` and the API list it."""
    model = load_stored_model(stored.path)
    shown = ("learner", "isolates", "first_date", "last_date", "simulated")
    return {
        **vars(stored),
        **{name: getattr(model.training, name) for name in shown},
        "model": model.name,
        "auroc": model.auroc.value,
        "makes_calls": not (model.withheld or stored.suspended),
    }
