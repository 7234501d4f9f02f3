"""Fraud claims that come in a file of their own."""
