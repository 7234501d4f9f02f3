"""Renders finished results. It computes nothing."""
