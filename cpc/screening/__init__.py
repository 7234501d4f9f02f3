"""Scores methods on simulated worlds, the same worlds for all."""
