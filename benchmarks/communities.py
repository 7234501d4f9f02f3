"""scan's search for communities beside igraph's Leiden algorithm, on worlds whose towns are known."""

import time
from collections.abc import Callable, Iterator

import igraph
import numpy as np
import polars as pl

import cpc
from benchmarks.writing import SEED, table, write_report
from cpc.detection.scan.search.communities import partition
from cpc.tables import Array

SAMPLE_CARDS = 8_000
WORLDS = {
    "issuer": ("issuer", {}),
    "200 towns": ("issuer", {"merchants.regions": 200}),
    "a third of the time away": ("issuer", {"consumers.travel": 0.33}),
    "half of purchases online": ("issuer", {"consumers.online_share": 0.5}),
    "a fifth of the purchases": ("issuer", {"consumers.daily_rate": 0.16}),
}
Search = Callable[[Array, Array], Array]  # from the pairs of card and merchant, to each merchant's community or -1


def own_search(card: Array, merchant: Array) -> Array:
    return partition(card, merchant, card.max() + 1, merchant.max() + 1)[0]


def leiden(resolution: float) -> Search:
    def search(card: Array, merchant: Array) -> Array:
        merchants = merchant.max() + 1
        graph = igraph.Graph(edges=np.column_stack([merchant, card + merchants]))
        found = graph.community_leiden("modularity", resolution=resolution, n_iterations=2)
        return np.array(found.membership[:merchants])

    return search


def commonest(pairs: pl.DataFrame, label: Array) -> pl.DataFrame:
    """Each card's label is the one at which it buys most, as in scan."""
    labelled = pairs.with_columns(label=label).filter(pl.col("label") >= 0)
    sums = labelled.group_by("card", "label").agg(pl.sum("len")).sort("len", "label")
    return sums.group_by("card").agg(pl.last("label"))


def rows() -> Iterator[list[str]]:
    searches = {"scan": own_search} | {f"Leiden, resolution {value}": leiden(value) for value in (1, 2, 4)}
    for title, (scenario, overrides) in WORLDS.items():
        world = cpc.simulate(scenario, seed=SEED, overrides={"consumers.count": SAMPLE_CARDS, **overrides})
        pairs = world.transactions.drop_nulls("merchant").group_by("card", "merchant", "region").len().collect()
        pairs = pairs.with_columns(pl.col("card", "merchant").rank("dense").cast(pl.Int32) - 1).sort("card", "merchant")
        card, merchant = pairs["card"].to_numpy(), pairs["merchant"].to_numpy()
        towns = commonest(pairs, pairs["region"].fill_null(-1).to_numpy())
        own_search(card, merchant)  # so that loading the compiled loops is not timed
        cells = []
        for search in searches.values():
            started = time.process_time()
            found = search(card, merchant)
            seconds = time.process_time() - started
            both = towns.join(commonest(pairs, found[merchant]), on="card", how="left").fill_null(-1)
            agreement = igraph.compare_communities(
                *(both[name].rank("dense") - 1 for name in ("label", "label_right")), "nmi"
            )
            cells.append(f"{agreement:.2f} in {seconds:.2f} s")
        yield [title, *cells]


def main() -> None:
    method = (
        f"Each world has {SAMPLE_CARDS:,} consumers, about the size of the sample that `scan` draws. A cell gives the "
        "normalised mutual information between cards' communities and their towns, where 1 is full agreement, and "
        "the processor time of the search."
    )
    headers = ["world", ">scan", *(f">Leiden, resolution {value}" for value in (1, 2, 4))]
    write_report("communities", "Finding communities", method, table(headers, rows()))


if __name__ == "__main__":
    main()
