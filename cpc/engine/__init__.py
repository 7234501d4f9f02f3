"""Runs SQL steps and parallel tasks, locally or on Spark. It knows no method."""
