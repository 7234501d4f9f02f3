"""Checks and steps on whole rows, once their values are read."""
