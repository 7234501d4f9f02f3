from contextlib import closing
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cpc
from cpc.api.inputs import open_input
from cpc.linking.links import find_links
from cpc.scenario.loading import load_scenario
from cpc.screening.background import prepare_background
from cpc.screening.worlds import WorldSpec
from tests.ingest.exports import cells, workbook
from tests.linking.towns import members, purchases, shops_in, town
from tests.worlds import card_number

OLD, NEW, STORE, OTHER_STORE = "062180972417473", "089653661062110", "0017", "0018"


@pytest.fixture(scope="module")
def export():
    return town(
        purchases(OLD, "TRAILGEAR.COM", days=(0, 50), rows=300),
        purchases(NEW, "TRAILGEAR COM", days=(50, 100)),
        purchases(STORE, "TESCO 2250", range(100, 140)),
        purchases(OTHER_STORE, "TESCO 4231", range(200, 240)),
        purchases("=1+1", f"=PAY {card_number(1)}", range(300, 340)),
    ).rename({"name": "merchant_name"})


def given(**columns):
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


@pytest.mark.parametrize("name", ["links.csv", "links.xlsx"])
def test_saved_links_come_back_unchanged(export, tmp_path, name):
    found = cpc.links(export, save_links=tmp_path / name).table
    assert shops_in(found) == {frozenset({OLD, NEW})}
    assert_frame_equal(cpc.links(export, links=tmp_path / name).table, found)


def test_the_file_holds_no_formula_and_no_card_number(export, tmp_path):
    cpc.links(export).write(tmp_path / "links.csv")
    text = (tmp_path / "links.csv").read_text()
    assert "'=1+1,'=PAY ********" in text
    assert card_number(1) not in text


@pytest.mark.parametrize(
    ("links", "shops"),
    [
        (given(merchant=[NEW], shop=[None]), []),
        (given(merchant=[OLD], shop=[None]), []),
        (given(merchant=[OLD, NEW], shop=["one", "two"]), []),
        (given(merchant=[OLD], shop=["one"]), [{OLD, NEW}]),
        (given(merchant=[STORE], shop=[NEW]), [{OLD, NEW, STORE}]),
        (given(merchant=["17", "18"], shop=["mine", "mine"]), [{OLD, NEW}, {STORE, OTHER_STORE}]),
        (given(merchant=[NEW], brand=["x"]), [{OLD, NEW}]),
    ],
)
def test_corrections(export, links, shops):
    assert shops_in(cpc.links(export, links=links).table) == set(map(frozenset, shops))


def test_a_file_as_a_spreadsheet_saves_it(export, tmp_path, saved):
    links = given(
        merchant=["17", "18", "gone"], Shop=["a", "a", "b"], Probability=["", "85%", "0,5"], Brand=["Gear"] * 3
    )
    links = links.with_columns(format_version=pl.lit(" 1.0"))
    for path in (saved(links, separator=";", before="\ufeff"), workbook(tmp_path / "a.xlsx", {"1": cells(links)})):
        table = cpc.links(export, links=path).table
        assert members(table, "brand") == {"GEAR": {STORE, OTHER_STORE}}
        assert table.filter(merchant=OTHER_STORE).select("shop", "probability").row(0) == (STORE, 0.85)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (given(merchant=["6.21810E+13"], shop=["a"]), "row 2.*scientific notation.*links.xlsx"),
        (given(merchant=[OLD], shop=["6.21810E+13"]), "row 2: a spreadsheet has rounded the shop"),
        (given(merchant=[OLD, OLD], shop=["a", "b"]), "row 3: .* is listed twice"),
        (given(merchant=[OLD], shop=["a"], probability=["85"]), "row 2: the probability is '85'"),
        (given(merchant=[OLD], note=["a"]), "no column named shop"),
        (given(merchant=["elsewhere"], shop=["a"]), "none of its merchants"),
    ],
)
def test_mistakes_are_named(export, saved, links, message):
    with pytest.raises(cpc.CpcError, match=message):
        cpc.links(export, links=saved(links))


def test_corrections_are_never_overwritten(export, saved):
    path = saved(given(merchant=[NEW, "gone"], shop=[None, "kept"]))
    with pytest.raises(cpc.CpcError, match="may hold your corrections"):
        cpc.links(export, save_links=path)
    cpc.links(export, links=path, save_links=path)
    shops = dict(pl.read_csv(path, infer_schema=False).select("merchant", "shop").rows())
    assert (shops[OLD], shops[NEW], shops["gone"]) == (OLD, NEW, "kept")


def test_order_numbers_take_one_row_that_fits_later_orders(tmp_path):
    def with_orders(numbers):
        return town(*(purchases(str(n), f"ETSY {7919 * n:07}", rows=1) for n in numbers), by_name=True)

    cpc.links(with_orders(range(20)), save_links=tmp_path / "links.csv")
    listed = pl.read_csv(tmp_path / "links.csv")
    assert listed.filter(pl.col("merchant").str.contains("ETSY")).select("merchant", "rows").rows() == [("ETSY", 20)]
    later = cpc.links(with_orders(range(20, 50)), links=given(merchant=["ETSY"], shop=["Quill Gifts"])).table
    assert [len(shop) for shop in shops_in(later)] == [31]


def test_detect_follows_the_choice(rows):
    is_new = (pl.col("merchant") == 3) & (pl.col("timestamp").dt.date() >= date(2026, 3, 15))
    split = rows.with_columns(merchant=pl.when(is_new).then(99).otherwise("merchant"))
    named = split.with_columns(merchant_name=pl.format("Shop {}", rows["merchant"] + 100))

    def alerts(source, **options):
        return sorted(sorted(ids) for ids in cpc.detect(source, **options).alerts["merchants"])

    assert alerts(named) == alerts(split, links=given(merchant=["99"], shop=["3"])) == [["3", "99"]]
    assert alerts(named, no_links=True) == [["3"], ["99"]]


def by_shop(transactions, links):
    ids = links.group_by("shop").agg(score=pl.len())
    return ids.rename({"shop": "merchant"})


def test_plug_ins_get_the_same_links(export):
    rows = export.with_columns(fraud=pl.int_range(pl.len()) % 100 == 0)
    for method in (by_shop, "SELECT shop AS merchant, count(*) AS score FROM links GROUP BY shop"):
        linked, unlinked = (cpc.detect(rows, method=method, no_links=is_off).suspects for is_off in (False, True))
        assert linked.select("merchant", "score").row(0) == (OLD, 2)
        assert unlinked["score"].max() == 1


def test_planted_worlds_follow_the_links(rows, tmp_path):
    with open_input(rows, {"links": given(merchant=["7"], shop=["3"])}) as opened:
        background = prepare_background(opened.engine, tmp_path)
    scenario = load_scenario("dunning")
    with closing(WorldSpec(scenario, 0, background, breached=False).load()) as world:
        (shop,) = shops_in(find_links(world.engine))
        sizes = dict(world.engine.query("SELECT merchant, count(*) FROM transactions GROUP BY 1").rows())
    expected = pl.read_parquet(background.path).filter(pl.col("merchant").is_in([3, 7]))["merchant"].unique_counts()
    assert sorted(sizes[merchant] for merchant in shop) == sorted(expected)
