"""From the accepted causes to what an analyst reads."""
