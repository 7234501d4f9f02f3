"""A synthetic twin: aggregates of real data, and a scenario fitted to them."""
