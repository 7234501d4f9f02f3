"""The daily review queue, and replays of it on simulated worlds."""
