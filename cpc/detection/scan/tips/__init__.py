"""`cpc check`: the same model as the search, asked about one merchant or one list of cards."""
