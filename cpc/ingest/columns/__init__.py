"""Gives each column its role, and reads them all in one pass."""
