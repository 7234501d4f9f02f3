"""Figures of the fraud that no breach explains."""

from dataclasses import dataclass

import polars as pl

from cpc.detection.entry_modes import REMOTE, Mode
from cpc.engine.base import Engine
from cpc.tables import DAY_SECONDS, scalar
from cpc.twin.document import LEAST_CARDS, LEAST_MERCHANTS, Figures, Patterns
from cpc.twin.payments import with_modes
from cpc.twin.tallies import DOMINANT
lazy from cpc.detection.scan.overview import fraud_sites

_MOST_PER_CARD = 50  # so that one card can't move a figure
_CLOSED_AFTER_DAYS, _WATCHED_DAYS = 25, 10  # a victim's card is closed by the former, if silent for the latter
_SHORT_LIVED = 0.6  # of the period: an outlet that is used for less than this is a gang's own
_MOST_OUTLETS = 5_000
_PRIOR_DAYS_OPEN = 8  # added to a card's days, so that one which is seen briefly doesn't look busy


@dataclass(frozen=True)
class Fraud:
    """The fraud on some cards. Merchants are told apart, and episodes are cut, as `scan` does it."""

    cards: pl.DataFrame  # their tallies
    rows: pl.DataFrame  # in order of card and time
    sites: pl.DataFrame  # as in FraudSites
    episode_gap: int

    @classmethod
    def read(cls, engine: Engine, cards: pl.DataFrame) -> Fraud:
        """From the engine's `transactions`."""
        present = engine.columns("transactions")
        extras = "".join(f", {name}" for name in ("amount", "reported_at", "entry_mode") if name in present)
        rows = engine.query(f'SELECT card, merchant, day, "timestamp"{extras} FROM transactions WHERE fraud')
        rows = rows.join(cards, on="card", how="semi").sort("card", "timestamp", pl.exclude("card", "timestamp"))
        return cls(cards, rows.filter(pl.int_range(pl.len()).over("card") < _MOST_PER_CARD), *fraud_sites(engine))

    @property
    def victims(self) -> int:
        return self.rows["card"].n_unique()

    def at(self, sites: pl.DataFrame) -> pl.DataFrame:
        return self.rows.join(sites, on="merchant", how="semi", maintain_order="left")

    def apart_from(self, sites: pl.DataFrame) -> pl.DataFrame:
        return self.rows.join(sites, on="merchant", how="anti", maintain_order="left")

    def rogues(self, least: float) -> pl.DataFrame:
        """The merchants that cheat their own customers, if they have `least` victims between them."""
        rogues = self.sites.filter(kind="own-customers")
        return rogues if self.at(rogues)["card"].n_unique() >= least else rogues.clear()

    def figures(self, least: int, least_at_rogues: float) -> Figures:
        """What rests on under `least` victims is left out."""
        if self.victims < least:
            return {}
        rogues, cards = self.rogues(least_at_rogues), len(self.cards)
        return {
            "frauds_per_1000_transactions": 1_000 * len(self.rows) / scalar(self.cards["transactions"].sum()),
            "victims_per_1000_cards": 1_000 * self.victims / cards,
            **_busy_share(self.cards, self.rows["card"].unique(), least),
            **_rogue_figures(rogues, self.at(rogues), cards),
            **_episode_figures(self.apart_from(rogues), self.episode_gap, cards, least),
            **_medians(self.rows, least),
        }

    def patterns(self) -> Patterns:
        """How thieves spend, and what becomes of victims' cards."""
        rogues = self.rogues(LEAST_CARDS)
        thefts = self.apart_from(rogues)
        if thefts["card"].n_unique() < LEAST_CARDS:
            return {"closing": self._closing()}
        last_day, first_day = scalar(self.cards["last_day"].max()), scalar(self.cards["first_day"].min())
        is_gangs = (pl.col("kind") == "cash-out") & (pl.col("days") < _SHORT_LIVED * (last_day - first_day))
        gang_outlets = self.sites.filter(is_gangs)
        gangs = _gangs(gang_outlets, self.at(gang_outlets)["card"].n_unique(), thefts["card"].n_unique())
        if "outlets" in gangs:
            gangs |= _kinds(self.at(gang_outlets))
        described = self.sites.filter(pl.col("kind") != "cash-out")  # by the patterns of cheating and card testing
        if gangs:
            described = pl.concat([described, gang_outlets])
        return {
            "closing": self._closing(),
            "kinds of fraud": _kinds(_without_dominant(thefts)),
            "gangs": gangs,
            "outlets": _outlets(self.apart_from(described)),
        }

    def _closing(self) -> Figures:
        """Whether victims' cards go on being used and, if most don't, for how long after the first fraud they do."""
        end, start = scalar(self.cards["last_day"].max()), scalar(self.cards["first_day"].min())
        wait, watch = min(_CLOSED_AFTER_DAYS, (end - start) / 3), min(_WATCHED_DAYS, (end - start) / 6)
        watched = self.rows.group_by("card").agg(pl.min("day")).filter(pl.col("day") + wait + watch < end)
        used_for = watched.join(self.cards, on="card").select(pl.col("last_day") - pl.col("day")).to_series()
        if len(used_for) < LEAST_CARDS:
            return {}
        share = round(scalar((used_for > wait).mean()), 1)
        figures = {"victims_still_shopping_share": share}
        return figures | ({"median_days_until_last_use": scalar(used_for.median())} if share < 0.5 else {})


def _busy_share(cards: pl.DataFrame, victims: pl.Series, least: int) -> Figures:
    """The share of victims whose cards are busier than the median card."""
    # A card closed after its fraud has few purchases, so activity is counted per day open.
    rate = pl.col("transactions") / (pl.col("last_day") - pl.col("first_day") + _PRIOR_DAYS_OPEN)
    busy = len(cards.filter(rate > rate.median(), pl.col("card").is_in(victims.implode())))
    return {"share_of_victims_with_busy_cards": busy / len(victims)} if least <= busy <= len(victims) - least else {}


def _rogue_figures(rogues: pl.DataFrame, frauds: pl.DataFrame, cards: int) -> Figures:
    if rogues.is_empty():
        return {}
    figures = {"rogue_frauds_per_1000_cards": 1_000 * len(frauds) / cards}
    if len(rogues) >= LEAST_MERCHANTS:
        days, rate = rogues.select("days", "rate").median().row(0)
        figures |= {"rogue_merchants": len(rogues), "rogue_days": days, "rogue_fraud_rate": rate}
    return figures


def _episode_figures(frauds: pl.DataFrame, gap: int, cards: int, least: int) -> Figures:
    """An episode is one card's frauds with at most `gap` days between them. One of several frauds is a burst."""
    starts = (pl.col("card") != pl.col("card").shift()) | (pl.col("day").diff() > gap)
    episodes = frauds.group_by(episode=starts.fill_null(True).cum_sum()).agg(pl.first("card"), frauds=pl.len())
    figures, lone, bursts = {}, episodes.filter(frauds=1), episodes.filter(pl.col("frauds") > 1)
    if lone["card"].n_unique() >= least:
        figures["lone_frauds_per_1000_cards"] = 1_000 * len(lone) / cards
    if bursts["card"].n_unique() >= least:
        figures["bursts_per_1000_cards"] = 1_000 * len(bursts) / cards
        figures["frauds_per_burst"] = scalar(bursts["frauds"].mean())
    if (repeated := episodes.filter(pl.col("card").is_duplicated())["card"].n_unique()) >= least:
        figures["repeat_victims_per_1000_cards"] = 1_000 * repeated / cards
    return figures


def _without_dominant(frauds: pl.DataFrame) -> pl.DataFrame:
    """A merchant with much of the fraud could show its own prices, delays or entry modes."""
    is_dominant = pl.col("card").n_unique().over("merchant") > DOMINANT * pl.col("card").n_unique()
    return frauds.filter(pl.col("merchant").is_null() | ~is_dominant)


def _medians(frauds: pl.DataFrame, least: int) -> Figures:
    """Each victim counts once."""
    frauds, values = _without_dominant(frauds), {}
    if "reported_at" in frauds.columns:
        values["median_days_to_report"] = (pl.col("reported_at") - pl.col("timestamp")).dt.total_seconds() / DAY_SECONDS
    if "amount" in frauds.columns:
        values["median_fraud_amount"] = pl.when(pl.col("amount") > 0).then("amount")
    by_victim = frauds.group_by("card").agg(**{name: value.median() for name, value in values.items()}).drop("card")
    return {column.name: scalar(column.median()) for column in by_victim if column.count() >= least}


def _kinds(frauds: pl.DataFrame) -> Figures:
    """By each victim's last fraud, since the first is often a test. A kind with too few victims is left out."""
    if "entry_mode" not in frauds.columns:
        return {}
    modes = with_modes(frauds).unique("card", keep="last")["mode"]
    online, swiped = int(modes.is_in([int(mode) for mode in REMOTE]).sum()), int((modes == Mode.SWIPE).sum())
    victims = {"online": online, "swiped": swiped, "chip_or_contactless": len(modes) - online - swiped}
    shown = {kind: count for kind, count in victims.items() if count >= LEAST_CARDS}
    # Exact shares would show by subtraction how few victims the other kinds have.
    decimals = 1 if 0 < len(modes) - sum(shown.values()) < LEAST_CARDS else 2
    return {f"{kind}_share": round(count / len(modes), decimals) for kind, count in shown.items()}


def _gangs(outlets: pl.DataFrame, victims: int, all_victims: int) -> Figures:
    if victims < LEAST_CARDS:
        return {}
    figures = {"share_of_victims": min(victims / all_victims, 1)}
    if len(outlets) >= LEAST_MERCHANTS:
        figures |= {"outlets": len(outlets), "days": scalar(outlets["days"].median())}
    return figures


def _outlets(frauds: pl.DataFrame) -> Figures:
    """One over the chance that two victims' frauds are at one merchant. By luck it can exceed the merchants."""
    if frauds["card"].n_unique() < LEAST_CARDS:
        return {}
    victims = frauds.drop_nulls("merchant").group_by("merchant").agg(pl.n_unique("card"))["card"].cast(pl.Float64)
    chance = scalar((victims * (victims - 1)).sum()) / max(scalar(victims.sum()) ** 2, 1)
    return {"effective_count": max(1 / max(chance, 1 / _MOST_OUTLETS), LEAST_MERCHANTS)}
