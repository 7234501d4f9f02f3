from functools import cache

import polars as pl
import pytest

from benchmarks.gate import LIMITS, OVERALL, first_fault, overall, tally
from cpc.detection.methods import find_method
from cpc.scenario.catalogue import trap_names


@cache
def scanned(name):
    return tally(name, find_method("scan"))


def test_every_trap_has_limits():
    assert set(trap_names()) <= set(LIMITS)


@pytest.mark.parametrize("name", LIMITS)
def test_scan_stays_within_the_limits_of(name):
    assert not list(scanned(name).faults(LIMITS[name]))


def test_scan_stays_within_the_overall_limits():
    assert not list(overall({name: scanned(name) for name in LIMITS}).faults(OVERALL))


@pytest.mark.parametrize(
    ("alert", "name", "fault"), [(True, "no-breach", "innocent alert"), (False, "giant", "first in 0")]
)
def test_a_method_that_blames_the_largest_merchant_fails(alert, name, fault):
    def largest(rows):
        return rows.group_by("merchant").len("score").with_columns(alert=pl.lit(alert))

    assert fault in first_fault(find_method(largest), name)
