"""Which causes are weighed, and which of them are accepted."""
