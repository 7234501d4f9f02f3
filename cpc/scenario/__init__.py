"""Scenarios: the settings of a simulated world, and how they are found, read and checked."""
