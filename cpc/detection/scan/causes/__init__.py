"""One file for each thing that can account for fraud."""
