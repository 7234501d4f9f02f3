"""The purchases in the book, kept so that each of the user's files is read only once.

`inventory` lists what is held. `arrivals` finds the files that are new or changed, and `copies` stores their rows.
`weeks` joins those copies into one table per week, without repeats. `loading` has the steps in order.
"""
