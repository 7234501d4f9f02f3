import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cpc
from cpc.linking.links import shared_id_notes
from cpc.linking.odds import customer_factor
from tests.linking.towns import links_of, members, purchases, shops_in, town

BEFORE, AFTER, STRANGERS = {"days": (0, 50)}, {"days": (50, 100)}, {"cards": range(500, 540)}


@pytest.mark.parametrize(
    ("first", "second", "old", "new"),
    [
        ("TRAILGEAR.COM", "www.trailgear.com", BEFORE, AFTER),
        ("Café Müller", "CAFE MULLER GMBH", {}, {}),
        ("SAFEWAY #1424", "SAFEWAY STORE 01424", {}, {}),
        ("7 ELEVEN", "7-ELEVEN #3318", {}, {}),
        ("WAL-MART #920", "WM SUPERCENTER 920", {}, {"region": "SALEM"}),
        ("BRIDGEWATER GARDEN CENTRE", "BRIDGEWATER GARDEN CEN", {}, {}),
        ("RIVERGARFORD RESTAURAN", "RIVER GARFOR", {}, {}),
        ("HARBORNE GARAGE", "HARBOURNE GARAGE", {}, {}),
        ("JUNIPER BAKERY", "SQ *JUNIPER BAKERY", BEFORE, AFTER),
        ("JUNIPER BAKERY", "JUNIPER BAKERY", BEFORE, AFTER | {"region": "Keizer"}),
        ("JUNIPER BAKERY", "JB HOLDINGS", BEFORE, AFTER),
    ],
)
def test_one_shop(first, second, old, new):
    links = links_of(town(purchases("a", first, **old), purchases("b", second, **new)))
    assert shops_in(links) == {frozenset("ab")}
    assert links["probability"].min() > 0.5


@pytest.mark.parametrize(
    ("first", "second", "old", "new"),
    [
        ("JUNIPER BAKERY", "JUNIPER BAKERY", {}, STRANGERS | {"region": "Keizer"}),
        ("JUNIPER BAKERY", "JUNIPER BAKERY", {}, STRANGERS),
        ("SAFEWAY #1424", "SAFEWAY #1482", {}, {}),
        ("1424 SAFEWAY", "1482 SAFEWAY", {}, {}),
        ("SQ *JUNIPER BAKERY", "SQ *MOSS FLOWERS", {}, {}),
        ("JUNIPER BAKERY", "MOSS FLOWERS", BEFORE, AFTER | STRANGERS),
    ],
)
def test_two_shops(first, second, old, new):
    assert not shops_in(links_of(town(purchases("a", first, **old), purchases("b", second, **new))))


def test_a_name_cut_short_does_not_join_two_longer_ones():
    names = {"a": "HOLIDAY INN EXPRESS", "b": "HOLIDAY INN ELSTREE", "c": "HOLIDAY INN E"}
    (shop,) = shops_in(links_of(town(*(purchases(*entry) for entry in names.items()))))
    assert shop in ({"a", "c"}, {"b", "c"})


def test_five_spellings_of_a_shop_whose_customers_shop_everywhere():
    names = ["JOE'S DINER", "JOES DINER SALEM OR", "TST* JOES DINER", "Joe's Diner LLC", "JOE S DINER 0012"]
    rows = town(*(purchases(name, name, range(700), rows=300 + n) for n, name in enumerate(names)))
    links = links_of(rows.with_columns(merchant="name").drop("name"))
    assert shops_in(links) == {frozenset(names)}
    assert not links["brand"].count()


def test_a_new_name_is_linked_to_a_sole_predecessor_but_not_to_one_of_several():
    everyone = {"cards": range(2_000), "rows": 600}
    pair = purchases("a", "OAKGEAR", **BEFORE, **everyone), purchases("b", "OG OUTDOOR", **AFTER, **everyone)
    assert shops_in(links_of(town(*pair))) == {frozenset("ab")}
    assert not shops_in(links_of(town(*pair, purchases("c", "FERN SUPPLY", **BEFORE, **everyone))))


def test_brands_and_facilitators():
    names = ["Tesco Store 2250", "TESCO PFS 4231", "tesco-express 19", "Royal Oak", "Royal Mail", "Royal Nails"]
    names += ["PAYPAL *ANNS", "PP*BOBS BIKES", "paypal tesco fan club"]
    shops = [purchases(str(n), name, range(100 * n, 100 * n + 40)) for n, name in enumerate(names)]
    links = links_of(town(*shops))
    assert members(links, "brand") == {"TESCO": set("012")}
    assert members(links, "facilitator") == {"PAYPAL": set("678")}
    assert not shops_in(links)


def test_a_prefix_of_many_sellers_is_a_facilitator_and_one_of_few_services_is_not():
    sellers = ["ANNS", "BOBS", "CORAL", "DELTA", "EMBER", "FLINT", "GROVE", "HAZEL"]
    names = [*(f"YOCO *{seller}" for seller in sellers), "UBER *TRIP", "UBER *EATS"]
    links = links_of(town(*(purchases(name, name) for name in names), by_name=True))
    assert members(links, "facilitator") == {"YOCO": set(names[:8])}
    assert members(links, "brand") == {"UBER": set(names[8:])}


def test_order_numbers_make_one_merchant_and_store_numbers_do_not():
    orders = [purchases(str(n), f"AMZN MKTP US*{7919 * n:X}A1B2", rows=1) for n in range(1, 30)]
    stores = [purchases(str(n), f"COSTA 4303{n}", range(40 * n, 40 * n + 40), rows=20) for n in range(10, 30)]
    links = links_of(town(*orders, *stores, by_name=True))
    amazon, costa = (links.filter(pl.col("merchant").str.starts_with(start)) for start in ("AMZN", "COSTA"))
    assert (amazon["same_as"].n_unique(), set(amazon["name"])) == (1, {"AMZN MKTP US"})
    assert (costa["shop"].n_unique(), set(costa["brand"])) == (20, {"COSTA"})


@pytest.mark.parametrize("pattern", ["{}", "S{}", "Shop {}"])
def test_codes_are_not_names(rows, pattern):
    links = cpc.links(rows.with_columns(merchant=pl.format(pattern, "merchant")).drop("fraud")).table
    assert len(links) == 40
    assert not shops_in(links)
    assert links["brand"].count() == links["name"].count() == 0


def test_the_order_of_rows_changes_nothing():
    """Sorted by merchant, the first thousand rows show only a name with no word in it."""
    rows = town(purchases("a", "A1", rows=1_200), purchases("b", "Moss Ltd"), purchases("c", "MOSS"), by_name=True)
    links = links_of(rows.sort("merchant"))
    assert shops_in(links) == {frozenset({"Moss Ltd", "MOSS"})}
    assert_frame_equal(links, links_of(rows.sample(fraction=1, shuffle=True, seed=1)))


def test_odd_names():
    names = ["", " ", "***", "12345", "東京ラーメン", "'; DROP TABLE x; --", "A" * 500, None]
    links = links_of(town(*(purchases(str(n), name, region=None, category=None) for n, name in enumerate(names))))
    assert len(links) == len(names) + 6
    assert not shops_in(links)


def test_the_customers_factor_is_a_likelihood_ratio():
    """Over the counts that two unrelated shops would give, a likelihood ratio averages 1."""
    shared = np.arange(400)
    overlaps = pl.DataFrame({"shared": shared}).with_columns(cards=100, if_one_shop=2.0, share=0.5, local_cards=10**9)
    mean = 0.15 * 2.0
    geometric = mean**shared / (1 + mean) ** (shared + 1)
    assert (geometric * customer_factor(overlaps)).sum() == pytest.approx(1, abs=0.02)  # the factor is capped


def test_real_names(shared):
    links = cpc.links(shared / "birmingham" / "2014-2015.parquet").table
    shop, brand = (dict(links.select("merchant", column).rows()) for column in ("shop", "brand"))
    assert shop["tesco stores-2250"] == shop["tesco store 2250"] != shop["tesco stores 5504"]
    assert {brand[name] for name in brand if name.startswith("asda ")} == {"ASDA"}
    sellers = links.filter(facilitator="PAYPAL")
    assert sellers["shop"].n_unique() > 0.98 * len(sellers) > 900


def test_sellers_that_share_an_id_are_pointed_out():
    sellers = [purchases("PP1", f"PAYPAL *SELLER {letter}") for letter in "ABCDEFGH"]
    assert "PP1 has 8 names" in shared_id_notes(links_of(town(*sellers)))[0]
    assert not shared_id_notes(links_of(town(*sellers[:2])))
