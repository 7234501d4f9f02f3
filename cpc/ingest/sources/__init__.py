"""Finds the files of an input, and opens them as relations of uninterpreted values."""
