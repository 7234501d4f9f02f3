"""What `scan` believes before it sees the data, and how far it searches. Spans are in ticks, which are mostly days."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Priors:
    # How many of each cause an export is expected to hold. Zero switches a cause off.
    leaks: float = 0.5  # at merchants; about every other export that someone cares to search has one
    terminal_leaks: float = 0.12
    group_leaks: float = 0.2  # in all the group columns together; a brand counts as one merchant of its size
    waves: float = 2.0  # gangs that work one town are far commoner than leaks
    standing_risks: float = 0.5  # among merchants' customers, and as many again among communities
    test_sites: float = 1.0

    # Which parts of a site leak.
    several_terminals: float = 0.5  # leaks at several of a shop's terminals, for each leak at one
    whole_shop: float = 0.9  # the chance that a leak reaches another id of the same shop
    all_shops: float = 0.5  # the share of a group's leaks that reach all of its shops

    # A leak. Each quantity is lognormal, with this median and this standard deviation of its logarithm.
    leak_length: float = 16  # a skimmer stays two to five weeks, and a hacked till a day or half a year
    leak_length_spread: float = 1.2
    delay: float = 12  # from a card's visit to its fraud: days to months
    delay_spread: float = 0.95
    intensity: float = 0.15  # frauds per exposed card: thieves use about a tenth, and sometimes all
    intensity_spread: float = 1.1

    dump_share: float = 0.3  # of leaks, whose cards are used together after the leak has ended
    dump_wait: float = 20  # the mean time from a leak's end to its dump
    dump_length: float = 21  # the median length of a dump or a wave

    by_activity: float = 0.25  # the share of leaks whose fraud is in proportion to a card's own purchases
    usual_pairing: float = 0.75  # the chance that a leak leads to the fraud that its entry modes suit
    kind_purity: float = 0.9  # the share of a gang's fraud that is of its main kind
    few_places: float = 0.6  # the chance that a gang spends its cards in one region, or at a few web shops
    cleared: float = 0.001  # the chance that a check misses a leak


@dataclass(frozen=True)
class Budget:
    # Sites that are weighed exactly although their rough score is not promising.
    merchants: int = 40
    terminals: int = 8
    groups: int = 12  # in all the group columns together
    largest_merchants: int = 3  # where most cards shop, the rough score can't see a rise
    unpromising_rows: int = 500_000  # in large data the rough score is sure enough

    promising_score: float = 0.4  # rough log odds
    promising_sites: int = 120  # per round
    promising_rows: int = 3_000_000  # per round
    sites_per_community: int = 4  # on each level, of those that are promising only if a wave there is not one
    rounds: int = 60
    group_rows: int = 3_000_000  # in all the groups that are weighed, since a group's fits cost far more than a shop's

    causes: int = 5_000  # the most that are accepted
    rivals: int = 8  # leaks tried in place of each accepted cause, with half as many other causes
    site_rows: int = 500_000  # above this, a site's cards without fraud are sampled
    prefilter_rows: int = 14_000_000  # victims' visits held at a time


PRIORS, BUDGET = Priors(), Budget()
ALERTS_ONLY = Budget(merchants=4, terminals=0)  # where near misses are of no interest
