"""Susceptibility results: the tables that labs export, and the names of species and drugs."""
