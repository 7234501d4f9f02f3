"""Policies that choose among options and learn from rewards. They know nothing of fraud."""
