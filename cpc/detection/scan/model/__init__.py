"""The hazards, and the likelihood of a cause. Nothing here knows of an engine or of a particular cause."""
