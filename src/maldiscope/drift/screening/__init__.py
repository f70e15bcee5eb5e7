"""Screen two classes of isolates for shifts over time: when, in which class, and at which peaks.

The method is that of "Non-Targeted Screening Method for Detecting Temporal Shifts in Spectral Patterns of
Methicillin-Resistant Staphylococcus aureus and Post Hoc Description of Peak Features", "the paper" below.
"""
