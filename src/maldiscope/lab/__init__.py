"""A lab: its store of spectra and results, the matching between them, and the public data sets' layouts."""

from maldiscope.lab.lab import Lab

__all__ = ["Lab"]
