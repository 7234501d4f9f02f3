"""From a user's files to the table that methods read.

`transactions.py` has the steps in order. A row passes through `sources`, `columns` (which reads it with `values`),
`rows` and `claims`. What is left out or assumed on the way is recorded in an `Intake`.
"""
