"""A leak is found at its own level, and reported once: terminals, linked ids, a brand or a group."""

from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest

import cpc
from cpc.detection.protocol import Settings
from cpc.detection.scan.causes.members import Members
from cpc.detection.scan.method import scan
from cpc.detection.scan.search import shortlist
from cpc.detection.scan.settings import Budget
from cpc.ingest.standard import engine_on
from tests.worlds import breached, honest, with_background

MERCHANT, TIME, ROW = pl.col("merchant"), pl.col("timestamp"), pl.int_range(pl.len())
LAST = date(2026, 3, 26)
SMALL_SHOPS = list(range(107, 300, 10))  # of processor 7


@pytest.fixture(scope="module")
def quiet():
    return with_background(honest(2500, 300, 60, 25), 0.02)


def leaked(rows, where, used):
    """The purchases that `where` selects leak as if they were one merchant's."""
    marked = rows.with_columns(merchant=pl.when(where).then(-1).otherwise(MERCHANT))
    frauds = breached(marked, -1, last=LAST, used=used)[len(rows) :]
    elsewhere = rows.filter(~where).sample(len(frauds), seed=0)
    return pl.concat([rows, elsewhere.with_columns(frauds["card"], frauds["timestamp"], fraud=True)])


def with_names(rows):
    """Names that are nothing like each other."""
    letters = np.random.default_rng(0).choice(list("ABCDEFGHIKLMNOPRSTUVWZ"), (300, 10))
    return rows.with_columns(merchant_name=pl.Series(["".join(name) for name in letters]).gather(rows["merchant"]))


def only_alert(rows, **options):
    (alert,) = cpc.detect(rows, **options).alerts.to_dicts()
    return alert


def known(alert):
    return pl.DataFrame([alert]).drop("merchants", "terminals")


@pytest.fixture(scope="module")
def acquirer(quiet):
    """Processor 7's small shops leak, and its large ones, which have most of its purchases, don't."""
    rows = quiet.with_columns(processor=pl.when(MERCHANT < 3).then(7).otherwise(MERCHANT % 10))
    return leaked(rows, MERCHANT.is_in(SMALL_SHOPS), 0.1)


def test_some_small_shops_of_a_processor_with_large_ones(acquirer):
    alert = only_alert(acquirer)
    assert (alert["kind"], alert["group"], alert["group_column"]) == ("group", "7", "processor")
    named = {int(merchant) for merchant in alert["merchants"]}
    assert len(named & set(SMALL_SHOPS)) >= 0.75 * len(named) >= 6
    assert not named & {0, 1, 2}


def test_a_group_beyond_the_budget_is_left_out_and_reported(acquirer, monkeypatch):
    monkeypatch.setattr(shortlist, "_LARGE_GROUP", 1_000)
    engine = engine_on(acquirer)
    within, beyond = (scan(engine, Settings(), budget=Budget(group_rows=rows)) for rows in (10**6, 1_000))
    assert "group" in within.suspects.filter("alert")["kind"] and not within.notes
    assert "group" not in beyond.suspects["kind"] and "large group" in beyond.notes[0]


def test_row_order_spelling_and_threads_change_no_group(acquirer):
    other = acquirer.sample(fraction=1, shuffle=True, seed=1)
    other = other.with_columns(merchant=999 - MERCHANT, processor=20 - pl.col("processor"))
    one, two = only_alert(acquirer, threads=1), only_alert(other, threads=2)
    assert one["score"] == pytest.approx(two["score"], abs=1e-5)
    assert [999 - int(merchant) for merchant in one["merchants"]] == [int(merchant) for merchant in two["merchants"]]


def test_shops_that_moved_to_another_processor_after_the_leak(acquirer):
    is_later = TIME.dt.date() > date(2026, 4, 20)
    moved = acquirer.with_columns(processor=pl.when(is_later).then(10 + MERCHANT % 3).otherwise("processor"))
    assert only_alert(moved)["group"] == "7"


def test_a_known_group_raises_no_alert_and_stays_listed(acquirer):
    result = cpc.detect(acquirer, known=known(only_alert(acquirer)))
    assert result.alerts.is_empty()
    assert result.known_breaches["group"].to_list() == ["7"]


def test_a_group_with_one_clear_shop_is_reported_once(quiet):
    rows = quiet.with_columns(processor=pl.when(MERCHANT < 3).then(7).otherwise(MERCHANT % 10))
    rows = leaked(leaked(rows, MERCHANT.is_in(SMALL_SHOPS), 0.1), MERCHANT == 17, 0.3)
    alert = only_alert(rows)
    assert (alert["kind"], alert["merchant"]) == ("group", "17")


def test_a_leak_at_a_groups_tills_does_not_name_its_web_shops(quiet):
    is_online = (MERCHANT >= 250) | pl.col("fraud")
    rows = quiet.with_columns(processor=pl.when(MERCHANT >= 100).then(MERCHANT % 10))
    rows = leaked(rows, MERCHANT.is_in(SMALL_SHOPS) & (MERCHANT < 250), 0.2)
    alert = only_alert(
        rows.with_columns(entry_mode=pl.when(is_online).then(pl.lit("online")).otherwise(pl.lit("chip")))
    )
    assert (alert["entry_modes"], alert["shops"], alert["group_shops"]) == ("chip", 15, 20)


def test_two_of_five_terminals(quiet):
    rows = quiet.with_columns(terminal=ROW % 5)
    alert = only_alert(leaked(rows, (MERCHANT == 4) & pl.col("terminal").is_in([1, 3]), 0.3))
    assert (alert["kind"], alert["merchant"], sorted(alert["terminals"])) == ("terminal", "4", ["1", "3"])


@pytest.mark.parametrize(("renumbered", "terminals"), [(900, ["1", "901"]), (0, ["1"])])
def test_one_pump_of_a_station_that_changes_its_id(quiet, renumbered, terminals):
    rows = with_names(leaked(quiet.with_columns(terminal=ROW % 5), (MERCHANT == 4) & (pl.col("terminal") == 1), 0.5))
    is_new = (MERCHANT == 4) & (TIME.dt.date() > date(2026, 3, 19))
    rows = rows.with_columns(MERCHANT + 900 * is_new, pl.col("terminal") + renumbered * is_new)
    alert = only_alert(rows)
    assert (sorted(alert["merchants"]), sorted(alert["terminals"])) == (["4", "904"], terminals)


def test_a_shop_that_changes_its_id_during_the_leak(quiet):
    rows = with_names(leaked(quiet, MERCHANT == 20, 0.2))
    is_new = (MERCHANT == 20) & (TIME.dt.date() > date(2026, 3, 19))
    whole = only_alert(rows)
    split = only_alert(rows.with_columns(merchant=pl.when(is_new).then(900).otherwise(MERCHANT)))
    assert (split["kind"], sorted(split["merchants"]), split["name"]) == ("merchant", ["20", "900"], whole["name"])
    assert split["score"] == pytest.approx(whole["score"], abs=1)


def test_a_leak_that_weakens_when_the_id_changes_is_still_one(quiet):
    is_late = TIME.dt.date() > date(2026, 3, 19)
    rows = with_names(leaked(leaked(quiet, (MERCHANT == 5) & ~is_late, 0.5), (MERCHANT == 5) & is_late, 0.15))
    alert = only_alert(rows.with_columns(merchant=pl.when((MERCHANT == 5) & is_late).then(900).otherwise(MERCHANT)))
    assert alert["merchants"] == ["5", "900"]


def test_a_namesake_is_not_blamed_with_the_shop_that_leaked(quiet):
    rows = with_names(leaked(quiet, MERCHANT == 20, 0.3))
    name = pl.when(MERCHANT.is_in([20, 21])).then(pl.lit("CORNER BAKERY")).otherwise("merchant_name")
    assert only_alert(rows.with_columns(merchant_name=name))["merchants"] == ["20"]


@pytest.mark.parametrize(("shops", "used", "kind"), [(range(40, 52), 0.05, "group"), ([40], 0.4, "merchant")])
def test_a_brand_is_blamed_only_if_several_of_its_shops_leaked(quiet, shops, used, kind):
    name = pl.when(MERCHANT.is_between(40, 51)).then(pl.format("BIGMART {}", 1000 + 37 * MERCHANT))
    rows = with_names(leaked(quiet, MERCHANT.is_in(shops), used))
    alert = only_alert(rows.with_columns(merchant_name=name.otherwise("merchant_name")))
    assert (alert["kind"], alert["name"][:7]) == (kind, "BIGMART")
    assert {int(merchant) for merchant in alert["merchants"]} <= set(shops)


@pytest.mark.parametrize("seed", range(3))
def test_the_sum_over_subsets_against_brute_force(seed):
    """It is exact where no card visits two members, and otherwise lies between the sum and its largest term."""
    rng, count, rows = np.random.default_rng(seed), 5, 30
    member, prior = np.sort(rng.integers(count, size=rows)), np.full(count, 0.3)
    gains, nothing = rng.normal(0, 1, (2, rows)), np.zeros(rows)
    apart = Members(count, member, np.arange(rows), rng.permutation(rows), gains, nothing, np.array([0.4, 0.6]))
    shared = replace(apart, interval=np.concatenate([rng.permutation(15)[:size] for size in np.bincount(member)]))

    def terms(members):
        subsets = np.array(list(product([False, True], repeat=count)))
        return [members.log_ratio(one) + np.log(np.where(one, prior, 1 - prior)).sum() for one in subsets]

    assert apart.subsets(prior[None]).log_ratio == pytest.approx(np.logaddexp.reduce(terms(apart)), abs=1e-4)
    assert max(terms(shared)) <= shared.subsets(prior[None]).log_ratio <= np.logaddexp.reduce(terms(shared))


def test_the_credit_union_has_one_alert_for_each_breach(shared):
    folder = shared / "credit-union" / "breached"
    result = cpc.detect(folder / "authorizations.parquet", fraud_reports=folder / "disputes.csv", export_columns=False)
    alerts = {alert["kind"]: alert for alert in result.alerts.to_dicts()}
    assert (len(result.alerts), len(alerts)) == (3, 3)
    assert (alerts["terminal"]["merchant"], len(alerts["terminal"]["terminals"])) == ("050725009002609", 2)
    assert sorted(alerts["merchant"]["merchants"]) == ["062180972417473", "089653661062110"]
    assert (alerts["group"]["group"], alerts["group"]["group_column"]) == ("498765", "Acquirer BIN")
