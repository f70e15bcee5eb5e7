"""Resistance prediction: learners, the validation study, the default model and its calls."""
