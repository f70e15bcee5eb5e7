"""A simulated hospital with a known truth. It shows that a mechanism works, never clinical accuracy."""

from maldiscope.simulation.biology import SPECIES
from maldiscope.simulation.events import CalibrationShift, FadingDetector, NewClone
from maldiscope.simulation.hospital import Hospital

__all__ = ["SPECIES", "CalibrationShift", "FadingDetector", "Hospital", "NewClone"]
