"""A method that learns: gradient-boosted trees on each merchant's most suspicious stretch of days.

    cpc screen skimmer --method examples/boosted.py --method scan --train-on traps --training-worlds 300

It needs LightGBM, which comes with the extra `learning`.

A victim is a card with fraud. `features` slides windows of several lengths over each merchant's customers, and finds
the one in which the victims most exceed the number expected. It then describes those victims, so that the trees can
learn to tell a leak from its look-alikes: a neighbour of the leak, a town with a wave of fraud, a merchant where
stolen cards are tested.
"""

import lightgbm
import numpy as np
import polars as pl
from polars import col

import cpc

WINDOW_DAYS = (3, 8, 21, 60)
LEAST_VICTIMS = 3
CANDIDATES = 150  # merchants that are described in each world
SMOOTHING = 5  # victims' worth of the overall rate that is mixed into a group's rate
RISING = ("llr", "own_llr", "lead")  # features with which suspicion can only grow


def features(transactions: pl.LazyFrame) -> pl.DataFrame:
    """A row for each of the most suspicious merchants."""
    rows = with_optional_columns(transactions).drop_nulls("merchant").collect()
    cards = describe_cards(rows)
    visits = visits_at_risk(rows, cards)
    if visits.is_empty():
        return pl.DataFrame()
    windows = pl.concat(best_windows(visits, days) for days in WINDOW_DAYS)
    by_length = windows.group_by("merchant").agg(
        col("llr").filter(col("days") == days).max().alias(f"llr_{days}_days") for days in WINDOW_DAYS
    )
    best = windows.sort("llr", "site", "days", descending=True).unique("merchant", keep="first", maintain_order=True)
    best = best.head(CANDIDATES).with_row_index("place")
    merchants = rows.group_by("merchant").agg(
        size=pl.len() / len(rows), fraud_share=col("fraud").mean(), online_share=col("online").mean()
    )
    table = best.join(describe_victims(best, visits, cards), on="site").join(by_length, on="merchant")
    return (
        table.join(merchants, on="merchant")
        .sort("place")
        .with_columns(
            own_llr=llr(col("victims") * col("unshared"), col("expected")),
            lead=col("llr") - col("llr").max(),
            excess_rate=(col("victims") - col("expected")) / col("cards"),
            ratio=col("victims") / col("expected"),
            ratio_outside=(col("all_victims") - col("victims") + 1)
            / ((col("all_expected") - col("expected")).abs() + 1),
        )
        .drop("site")
    )


def with_optional_columns(transactions: pl.LazyFrame) -> pl.LazyFrame:
    """Columns that an export lacks get one value throughout. Entry modes are spelled as the simulator does."""
    present = transactions.collect_schema().names()

    def optional(name: str, default: object) -> pl.Expr:
        return col(name) if name in present else pl.lit(default)

    mode = optional("entry_mode", "")
    return transactions.select(
        "card",
        "merchant",
        "day",
        "moment",
        "fraud",
        terminal=optional("terminal", 0).hash(),
        region=optional("region", 0).hash(),
        online=optional("online", False).cast(pl.String).eq("true") | mode.cast(pl.String).is_in(["online", "stored"]),
        mode=mode.cast(pl.String).replace_strict({"swipe": 1, "online": 2}, default=0),
    )


def describe_cards(rows: pl.DataFrame) -> pl.DataFrame:
    """Each card's home and activity, and its first fraud if it has one."""
    frauds = rows.filter("fraud").sort("moment", "merchant")
    first_frauds = frauds.group_by("card").agg(
        fraud_day=col("day").first(),
        fraud_moment=col("moment").first(),
        outlet=col("merchant").last(),
        fraud_online=col("online").last(),
        fraud_region=col("region").last(),
    )
    in_shops = rows.filter(~col("fraud"), ~col("online")).group_by("card", "region").len()
    homes = in_shops.sort("len", "region").group_by("card").agg(home=col("region").last())
    # Purchases a day, since a victim's card is closed early.
    cards = rows.group_by("card").agg(activity=(~col("fraud")).sum() / (col("day").max() - col("day").min() + 7))
    cards = cards.join(homes, on="card", how="left").join(first_frauds, on="card", how="left")
    return cards.with_columns(col("home").fill_null(0), victim=col("fraud_day").is_not_null())


def visits_at_risk(rows: pl.DataFrame, cards: pl.DataFrame) -> pl.DataFrame:
    """A card's days at a site before its first fraud, each with its `risk`: the chance of later fraud with no leak.

    A site is a merchant, or its swiped or typed purchases alone.
    """
    usual, tenth = col("victim").mean(), (10 * col("activity").rank("min") // (pl.len() + 1))
    by_activity = (col("victim").sum().over(tenth) + SMOOTHING) / (pl.len().over(tenth) * usual + SMOOTHING)
    cards = cards.with_columns(by_activity=by_activity)

    # The share of a town's cards whose first fraud is still to come, on each day.
    days = rows.select(col("day").unique())
    later = days.join(cards.filter("victim"), how="cross").filter(col("fraud_day") >= col("day"))
    towns = cards.group_by("home").agg(weight=col("by_activity").sum()).join(days, how="cross")
    towns = towns.join(later.group_by("home", "day").len("later"), on=["home", "day"], how="left").fill_null(0)
    overall = (col("later").sum().over("day") + 1) / len(cards)
    towns = towns.select("home", "day", by_town=(col("later") + SMOOTHING) / (col("weight") + SMOOTHING / overall))

    visits = (
        rows.select("card", "merchant", "day", "moment", "mode", "terminal")
        .join(cards.select("card", "home", "by_activity", "victim", "fraud_moment"), on="card")
        .filter(~col("victim") | (col("moment") < col("fraud_moment")))
    )
    enough = visits.filter("victim").group_by("merchant").agg(col("card").n_unique())
    enough = enough.filter(col("card") >= LEAST_VICTIMS).sort("merchant").select("merchant").with_row_index("number")
    visits = visits.join(enough, on="merchant").join(towns, on=["home", "day"])
    visits = visits.select(
        "number", "merchant", "card", "day", "mode", "terminal", "victim", risk=col("by_activity") * col("by_town")
    )
    sites = pl.concat([visits.with_columns(mode=pl.lit(0, visits["mode"].dtype)), visits.filter(col("mode") > 0)])
    sites = sites.with_columns(site=3 * col("number") + col("mode")).sort("site", "card", "day")
    is_repeat = (col("site") == col("site").shift()) & (col("card") == col("card").shift())
    return sites.with_columns(previous_day=pl.when(is_repeat).then(col("day").shift()).otherwise(-10_000))


def best_windows(visits: pl.DataFrame, days: int) -> pl.DataFrame:
    """For each site, the window of so many days in which victims most exceed the number expected."""
    first_day = visits["day"].min()
    site, day, previous = visits.select("site", col("day", "previous_day") - first_day).to_numpy().T
    shape = site.max() + 1, day.max() + 2
    # A visit is its card's first in the windows that start after the previous visit, and no later than this one.
    enters, leaves = site * shape[1] + np.maximum(np.maximum(previous, day - days) + 1, 0), site * shape[1] + day + 1

    def by_start(weights: np.ndarray | None) -> np.ndarray:
        changes = np.bincount(enters, weights, np.prod(shape)) - np.bincount(leaves, weights, np.prod(shape))
        return changes.reshape(shape).cumsum(axis=1)

    victims, expected = by_start(visits["victim"].to_numpy()), by_start(visits["risk"].to_numpy()) + 0.05
    start, sites = llr(victims, expected).argmax(axis=1), np.arange(shape[0])
    counts = {"victims": victims, "expected": expected, "cards": by_start(None)}
    windows = pl.DataFrame(
        {"site": sites, "start": start} | {name: table[sites, start] for name, table in counts.items()}
    )
    whole = visits.filter(col("previous_day") < 0).group_by("site")
    whole = whole.agg(col("merchant", "mode").first(), all_victims=col("victim").sum(), all_expected=col("risk").sum())
    return windows.join(whole, on="site").with_columns(
        col("start") + first_day, days=days, llr=llr(col("victims"), col("expected"))
    )


def llr(victims, expected):
    """The Poisson log likelihood ratio of an excess. It takes arrays or polars expressions."""
    excess = (victims - expected + abs(victims - expected)) / 2
    return (expected + excess) * np.log1p(excess / expected) - excess


def describe_victims(windows: pl.DataFrame, visits: pl.DataFrame, cards: pl.DataFrame) -> pl.DataFrame:
    """What the victims in each site's window have in common."""
    victims = (
        visits.filter("victim")
        .join(windows.select("site", "start", "days", "place"), on="site")
        .filter(col("day").is_between(col("start"), col("start") + col("days"), closed="left"))
        .unique(["site", "card"], keep="last", maintain_order=True)
        .join(cards, on="card", maintain_order="left")
        .with_columns(
            delay=col("fraud_day") - col("day"),
            is_unshared=col("place") == col("place").min().over("card"),  # no more suspicious merchant has this victim
        )
    )

    def agreement(name: str) -> pl.Expr:
        """The chance that two of the victims have the same value."""
        return (col(name).unique_counts() ** 2 - col(name).unique_counts()).sum() / (pl.len() * (pl.len() - 1) + 1)

    return victims.group_by("site").agg(
        *(agreement(name).alias(f"same_{name}") for name in ("outlet", "home", "fraud_region", "terminal")),
        unshared=col("is_unshared").mean(),
        delay=col("delay").median(),
        delay_spread=(col("delay") + 1).log().std(),
        quick=(col("delay") <= 2).mean(),
        fraud_day_spread=col("fraud_day").std(),
        fraud_online=col("fraud_online").mean(),
        fraud_here=(col("outlet") == col("merchant")).mean(),
        activity=col("activity").mean() / cards["activity"].mean(),
    )


def fit(worlds: list[cpc.TrainingWorld], leaves: int, trees: int, least_rows: int) -> lightgbm.Booster:
    worlds = [world for world in worlds if len(world.features)]
    leaked = np.concatenate([world.features["merchant"].is_in(world.leaked) for world in worlds])
    inputs = pl.concat([model_inputs(world.features) for world in worlds])
    settings = {
        "objective": "binary",
        "num_leaves": leaves,
        "min_data_in_leaf": least_rows,
        "learning_rate": 0.04,
        "feature_fraction": 0.5,
        "lambda_l2": 5,
        "monotone_constraints": [int(name in RISING) for name in inputs.columns],
        "deterministic": True,
        "verbose": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(inputs.to_numpy(), leaked, feature_name=inputs.columns), trees)


def model_inputs(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop("merchant", "start").cast(pl.Float64)


def predict(table: pl.DataFrame, model: lightgbm.Booster) -> pl.DataFrame:
    if table.is_empty():
        return pl.DataFrame(schema={"merchant": pl.String, "score": pl.Float64})
    probability = pl.Series(model.predict(model_inputs(table).to_numpy()))
    return table.select(
        "merchant",
        score=probability,
        probability=probability,
        alert=probability > 0.5,
        window_start=col("start").cast(pl.Date),
        window_end=(col("start") + col("days") - 1).cast(pl.Date),
    )


score = cpc.Candidate(
    predict, grid={"leaves": [4, 12, 31], "trees": [150, 500], "least_rows": [10, 40]}, fit=fit, features=features
)
