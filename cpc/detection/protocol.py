"""What every method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import polars as pl

from cpc import defaults
from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.masking import masked
from cpc.tables import SUSPECTS, conform

FINDINGS = pl.Schema(
    {
        "kind": pl.String(),
        "merchant": pl.String(),
        "name": pl.String(),
        "window_start": pl.Date(),
        "window_end": pl.Date(),
        "fraud_cards": pl.Int64(),
        "expected_fraud_cards": pl.Float64(),
        "probability": pl.Float64(),
    }
)
CARDS_AT_RISK = pl.Schema(
    {
        "card": pl.String(),
        "merchant": pl.String(),
        "exposed_on": pl.Date(),
        "fraud_chance": pl.Float64(),
        "expected_loss": pl.Float64(),
        "currency": pl.String(),
        "action": pl.String(),
        "account": pl.String(),
        "name": pl.String(),
        "rank": pl.Int64(),
    }
)
EVIDENCE = pl.Schema(
    {
        "rank": pl.Int64(),
        "card": pl.String(),
        "account": pl.String(),
        "merchant": pl.String(),
        "name": pl.String(),
        "terminal": pl.String(),
        "entry_mode": pl.String(),
        "purchased_at": pl.Datetime("us"),
        "purchase_amount": pl.Float64(),
        "first_fraud_at": pl.Datetime("us"),
        "fraud_merchant": pl.String(),
        "fraud_name": pl.String(),
        "reported_on": pl.Date(),
        "frauds": pl.Int64(),
        "loss": pl.Float64(),
        "currency": pl.String(),
        "other_losses": pl.String(),
    }
)
_NEVER_MASKED = ("card", "account")


@dataclass(frozen=True)
class Settings:
    exploit_start: date | None = None
    exploit_end: date | None = None
    known: pl.DataFrame | None = None  # breaches already handled, as ingest.lists.KNOWN
    top: int = defaults.TOP
    reissue_cost: float = defaults.REISSUE_COST
    typical_loss: float = defaults.LOSS_PER_CARD  # where the data has no amounts
    details: bool = True  # work out the details, evidence and cards at risk of each alert and known breach
    card_status: pl.DataFrame | None = None  # card, account, closed
    reissued: dict[str, date] = field(default_factory=dict)  # cards, with the day when each was replaced
    cleared: dict[str, date] = field(default_factory=dict)  # merchants, with the day when a check found nothing
    cleared_groups: dict[tuple[str | None, str], date] = field(default_factory=dict)  # by group_column and group

    def __post_init__(self) -> None:
        start, end = self.exploit_start, self.exploit_end
        require((start is None) == (end is None), "Give both --exploit-start and --exploit-end, or neither.")
        if start and end:
            require(start <= end, f"--exploit-end ({end}) is before --exploit-start ({start}). Put them in order.")
        require(self.top >= 1, f"--top is {self.top}; give 1 or more.")
        for option, value in (("--reissue-cost", self.reissue_cost), ("--typical-loss", self.typical_loss)):
            require(0 <= value < 1e12, f"{option} is {value}; give an amount of 0 or more.")


@dataclass(frozen=True)
class LeakDetails:
    """The details behind one alert or known breach."""

    rank: int
    shops: list[str]
    lost: dict[str, float]  # by currency; the key is empty where the data names none
    timeline: pl.DataFrame  # date, exposed, victims, expected
    by_visit_day: pl.DataFrame  # date, cards, fraud_rate, expected_rate
    used_at: pl.DataFrame  # merchant, name, frauds
    explained_away: pl.DataFrame  # merchant, name, score_before, score_after
    open_cards: int  # its cards at risk
    at_risk: float  # their expected loss
    currency: str | None
    known_rows: tuple[int, ...] = ()  # for a known breach, the rows of `Settings.known` that name it


@dataclass(frozen=True)
class Ranking:
    suspects: pl.DataFrame  # alerts, then known breaches, then the rest
    findings: pl.DataFrame = field(default_factory=FINDINGS.to_frame)
    cards_at_risk: pl.DataFrame = field(default_factory=CARDS_AT_RISK.to_frame)
    evidence: pl.DataFrame = field(default_factory=EVIDENCE.to_frame)
    details: list[LeakDetails] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    places: pl.DataFrame | None = None  # each merchant's chain and community of customers
    settings: dict[str, Any] = field(default_factory=dict)  # the method's own, for the record of the run
    conclusion: str = ""
    doubt: str | None = None  # why the data can't show a breach, if it raised no alert and can't

    @classmethod
    def empty(cls) -> Ranking:
        return cls(SUSPECTS.to_frame())

    @property
    def leaks(self) -> pl.DataFrame:
        """The alerts and the known breaches."""
        return self.suspects.filter(pl.col("alert") | pl.col("known"))

    @property
    def detailed(self) -> pl.DataFrame:
        """The suspects that have details and evidence."""
        return self.suspects.filter(pl.col("rank").is_in([leak.rank for leak in self.details]))

    def masked(self) -> Ranking:
        """Fit to show: only the card and account columns of the evidence and the cards at risk stay whole."""
        tables = {"evidence": self.evidence, "cards_at_risk": self.cards_at_risk}
        shown = masked(
            replace(self, places=None, evidence=self.evidence.clear(), cards_at_risk=CARDS_AT_RISK.to_frame())
        )
        whole: dict[str, Any] = {
            name: table.with_columns(*masked(table.drop(_NEVER_MASKED))) for name, table in tables.items()
        }
        return replace(shown, **whole)


@dataclass(frozen=True)
class Method:
    name: str
    run: Callable[[Engine, Settings], Ranking]
    source: str = ""  # a plug-in's code, by which saved results are known to be its own

    @property
    def is_users(self) -> bool:
        return bool(self.source)


def _with_suspects_types(scores: pl.DataFrame, method: str) -> pl.DataFrame:
    ids = scores["merchant"]
    if ids.dtype.is_float() and (ids.fill_nan(None) == ids.round()).all():  # numpy and pandas turn 12 into 12.0
        scores = scores.with_columns(ids.cast(pl.Int128, strict=False))
    for name in (name for name in SUSPECTS if name in scores.columns):
        try:
            scores = scores.with_columns(scores[name].cast(SUSPECTS[name]))
        except pl.exceptions.PolarsError:
            found, wanted = scores[name].dtype, SUSPECTS[name]
            raise CpcError(f"{method} returned '{name}' with the wrong type: {found}, not {wanted}.") from None
    return conform(scores, SUSPECTS)


def ranked(scores: object, method: str) -> pl.DataFrame:
    """A method's table as suspects, best first. Equal scores keep the order of their ids."""
    if isinstance(scores, pl.LazyFrame):
        scores = scores.collect()
    if not isinstance(scores, pl.DataFrame):
        kind = type(scores).__name__
        raise CpcError(f"{method} returned a value of type {kind}. Return a polars DataFrame of merchant, score.")
    for column in ("merchant", "score"):
        require(column in scores.columns, f"{method} returned no '{column}' column, only: {', '.join(scores.columns)}.")
    require(scores["score"].dtype.is_numeric() or scores.is_empty(), f"{method} returned a score that is not a number.")
    suspects = _with_suspects_types(scores.drop("rank", strict=False), method)
    suspects = suspects.with_columns(pl.col(pl.Float64).fill_nan(None).clip(-1e300, 1e300)).drop_nulls(
        ["merchant", "score"]
    )
    require(bool(suspects["probability"].is_between(0, 1).all()), f"{method} returned a probability outside 0 to 1.")
    is_reversed = suspects["window_end"] < suspects["window_start"]
    require(not is_reversed.any(), f"{method} returned a window_end before its window_start.")
    repeated = suspects.select("kind", "merchant", "terminal", "group", "window_start").is_duplicated()
    for merchant in suspects.filter(repeated)["merchant"].head(1):
        raise CpcError(f"{method} returned merchant {merchant} twice. Return one row per merchant, or per window.")
    return suspects.sort("score", "merchant", "window_start", descending=[True, False, False]).with_columns(
        pl.col("kind").fill_null("merchant"),
        pl.col("merchants").fill_null(pl.concat_list("merchant")),
        rank=pl.int_range(1, pl.len() + 1),
    )
