"""A review policy: take the top of the list, but give up on a kind of lead once three in a row were cleared."""

from collections import Counter


class Policy:
    def __init__(self):
        self.cleared_in_a_row = Counter()

    def choose(self, options, rng):
        return options.best([option.guess * (self.cleared_in_a_row[option.arm] < 3) for option in options.items])

    def update(self, option, reward):
        self.cleared_in_a_row[option.arm] = 0 if reward else self.cleared_in_a_row[option.arm] + 1
