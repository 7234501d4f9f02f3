"""Every setting of a world. The defaults switch each feature off, which leaves Dunning's population."""

from datetime import date, timedelta
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 1
MAX_DAYS = 3_660

Share = Annotated[float, Field(ge=0, le=1)]
Traffic = Annotated[float, Field(gt=0, le=0.9)]
Days = Annotated[float, Field(ge=0, le=MAX_DAYS)]
Spread = Annotated[float, Field(ge=0, le=5)]
Weight = Annotated[float, Field(ge=0, le=1e6)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _in_order(section: Section, *keys: str) -> None:
    dated = [(key, getattr(section, key)) for key in keys if getattr(section, key) is not None]
    for (first_key, first), (second_key, second) in zip(dated, dated[1:], strict=False):  # noqa: RUF007
        if second < first:
            raise ValueError(f"{second_key} ({second}) is before {first_key} ({first}); put them in order")


class Consumers(Section):
    count: int = Field(5_000, ge=1, le=100_000_000)
    daily_rate: float = Field(2.0, gt=0, le=1_000)
    activity_shape: float = Field(2.0, ge=0.05, le=1e6)
    activity_curve: tuple[Weight, ...] = ()
    favourites: int = Field(0, ge=0, le=200)
    distinct_favourites: bool = False
    favouritism: Share = 1
    loyalty: Share = 0
    travel: Share = 0
    trip_days: int = Field(4, ge=1, le=MAX_DAYS)
    online_share: float = Field(0, ge=0, le=0.99)
    hourly_rhythm: tuple[Weight, ...] = Field((1,) * 24, min_length=24, max_length=24)
    weekly_rhythm: tuple[Weight, ...] = Field((1,) * 7, min_length=7, max_length=7)
    opening: Share = 0
    closing: Share = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.loyalty and not self.favourites:
            raise ValueError("loyalty needs favourites; set favourites to 1 or more")
        if not (sum(self.hourly_rhythm) and sum(self.weekly_rhythm) and sum(self.activity_curve or (1,))):
            raise ValueError("a rhythm or curve needs at least one weight above zero")
        return self


class Category(Section):
    name: str
    share: float = Field(1, gt=0)
    median_amount: float = Field(gt=0, le=1e9)
    amount_spread: Spread = 0.7


class Merchants(Section):
    count: int = Field(50_000, ge=2, le=10_000_000)
    concentration: float = Field(100, gt=0, le=1e9)
    discount: float = Field(0.3, ge=0, lt=1)
    size_curve: tuple[tuple[Share, Annotated[float, Field(gt=0)]], ...] = ()
    giants: tuple[Traffic, ...] = ()
    regions: int = Field(1, ge=1, le=100_000)
    online: Share = 0.05
    online_bias: Spread = 0
    chains: int = Field(0, ge=0, le=100_000)
    chained: Share = 0.3
    terminals: int = Field(0, ge=0, le=100)
    categories: tuple[Category, ...] = Field((), max_length=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.regions > self.count:
            raise ValueError(f"regions ({self.regions}) exceeds count ({self.count}); every region needs a merchant")
        if len({category.name for category in self.categories}) < len(self.categories):
            raise ValueError("two categories have the same name; rename one")
        return self


class Breach(Section):
    kind: Literal["merchant", "terminal", "chain"] = "merchant"
    count: int = Field(1, ge=1, le=1_000)
    leak_start: date
    leak_end: date
    shift_days: int = Field(0, ge=0, le=MAX_DAYS)
    share: Traffic | None = None
    size_rank: int | None = Field(None, ge=1)
    victims: float | None = Field(None, gt=0)
    victims_up_to: float | None = Field(None, gt=0)
    merchant_id: int | None = Field(None, ge=0, lt=2**31)
    region_rank: int | None = Field(None, ge=1)
    category: str | None = None
    false_lead: bool = False
    shops: float = Field(0.1, gt=0, le=1)
    captured: Share = 1
    used: Share = 0.1
    exploit_start: date | None = None
    exploit_end: date | None = None
    delay_days: Days = 14
    delay_shape: float = Field(3, ge=0.1, le=1_000)
    use_days: Days = 0
    fraud_rate: Share | None = None

    def shifted(self, shift: timedelta) -> "Breach":
        dates = ("leak_start", "leak_end", "exploit_start", "exploit_end")
        return self.model_copy(update={key: getattr(self, key) + shift for key in dates if getattr(self, key)})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _in_order(self, "leak_start", "leak_end")
        _in_order(self, "leak_start", "exploit_start", "exploit_end")
        if sum(value is not None for value in (self.share, self.size_rank, self.victims)) != 1:
            raise ValueError("give exactly one of share, size_rank and victims, to place the breach")
        if (self.exploit_start is None) != (self.exploit_end is None):
            raise ValueError("give both exploit_start and exploit_end, or neither")
        if self.victims_up_to is not None and self.victims is None:
            raise ValueError("victims_up_to needs victims, the lower end of the range")
        if self.fraud_rate is not None and self.exploit_start is None and not self.use_days:
            raise ValueError("fraud_rate needs a period: give exploit_start and exploit_end, or use_days")
        if self.kind == "chain" and (self.share is not None or self.merchant_id is not None):
            raise ValueError("a chain has no single share or merchant_id; place it by size_rank or victims")
        if self.merchant_id is not None and self.count > 1:
            raise ValueError("merchant_id names one merchant, so count must be 1")
        return self


class Thieves(Section):
    tested: Share = 0
    test_merchants: int = Field(3, ge=1, le=10_000)
    test_merchant_share: Traffic | None = None
    test_claimed: Share = 0
    test_lead_days: Days = 1.5
    outlets: int = Field(100, ge=1, le=100_000)
    purchases: float = Field(2, ge=1, le=100)
    amount_factor: float = Field(3, gt=0, le=1_000)
    shared: bool = True


class Wave(Section):
    start: date
    end: date
    share: Share
    region_rank: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _in_order(self, "start", "end")
        return self


class Niche(Section):
    share: Traffic
    risk: float = Field(ge=0, le=1_000)


class Rogue(Section):
    count: int = Field(1, ge=1, le=100_000)
    share: Traffic | None = None
    days: int = Field(28, ge=1, le=MAX_DAYS)
    rate: Share = 1
    delay_days: Days = 0


class Background(Section):
    purchase_rate: Share = 0
    yearly_rate: float = Field(0, ge=0, le=100)
    activity_power: float = Field(0, ge=0, le=3)
    online_risk: float = Field(0, ge=0, le=10)
    region_spread: Spread = 0
    card_spread: Spread = 0
    waves: tuple[Wave, ...] = Field((), max_length=1_000)
    niches: tuple[Niche, ...] = Field((), max_length=100)
    rogues: tuple[Rogue, ...] = Field((), max_length=100)


class Issuer(Section):
    detected: Share = 1
    missed_purchases: Share = 0
    false_claims: Share = 0
    report_delay_days: Days = 0
    reissue: bool = False
    missing_merchant: Share = 0


class Scenario(Section):
    format_version: Literal[1] = 1
    name: str = "scenario"
    description: str = ""
    start: date = date(2026, 1, 1)
    end: date = date(2026, 3, 31)
    consumers: Consumers = Consumers()
    merchants: Merchants = Merchants()
    breaches: tuple[Breach, ...] = Field((), max_length=1_000)
    thieves: Thieves = Thieves()
    background: Background = Background()
    issuer: Issuer = Issuer()

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def expected_rows(self) -> float:
        return self.consumers.count * self.consumers.daily_rate * self.days

    @property
    def pinned_shares(self) -> list[float]:
        """The traffic shares fixed by giants, niches, rogues and breaches, in that order."""
        repeated: list[Rogue | Breach] = [*self.background.rogues, *self.breaches]
        return [
            *self.merchants.giants,
            *(niche.share for niche in self.background.niches),
            *(item.share for item in repeated if item.share is not None for _ in range(item.count)),
        ]

    @property
    def breach_count(self) -> int:
        return sum(breach.count for breach in self.breaches if not breach.false_lead)

    def with_victims(self, victims: float) -> "Scenario":
        """The same scenario with every breach moved to a merchant that gives about this many victims."""
        placement = {"share": None, "size_rank": None, "victims": victims, "victims_up_to": None}
        return self.model_copy(
            update={"breaches": tuple(b if b.false_lead else b.model_copy(update=placement) for b in self.breaches)}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _in_order(self, "start", "end")
        if self.days > MAX_DAYS or self.start.year < 1971 or self.end.year > 2200:
            raise ValueError(f"start to end is limited to {MAX_DAYS:,} days, between the years 1971 and 2200")
        if sum(self.pinned_shares) > 0.95 or len(self.pinned_shares) + self.merchants.regions > self.merchants.count:
            raise ValueError(
                "the pinned shares leave no room for other merchants; lower them, or raise merchants.count"
            )
        for number, breach in enumerate(self.breaches):
            if not self.start <= breach.leak_start <= self.end:
                raise ValueError(
                    f"breaches.{number}.leak_start ({breach.leak_start}) is outside start to end "
                    f"({self.start} to {self.end}); move one of them"
                )
            if breach.category not in (None, *(category.name for category in self.merchants.categories)):
                raise ValueError(
                    f"breaches.{number}.category ('{breach.category}') is not in merchants.categories; add it"
                )
            if breach.kind == "chain" and not self.merchants.chains:
                raise ValueError(f"breaches.{number} is at a chain; set merchants.chains to 1 or more")
            if breach.kind == "terminal" and self.merchants.terminals < 2:
                raise ValueError(f"breaches.{number} is at a terminal; set merchants.terminals to 2 or more")
        regional: list[Wave | Breach] = [*self.background.waves, *self.breaches]
        if any((item.region_rank or 0) > self.merchants.regions for item in regional):
            raise ValueError(f"a region_rank exceeds merchants.regions ({self.merchants.regions}); lower it")
        return self
