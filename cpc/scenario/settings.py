"""Every setting of a world. The defaults switch each feature off, which leaves Dunning's population."""

from datetime import date, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 1
MAX_DAYS = 3_660
MAX_NAMED_MERCHANTS = 100_000
MAX_GUESSES = 500_000

Share = Annotated[float, Field(ge=0, le=1)]
Traffic = Annotated[float, Field(gt=0, le=0.9)]
Days = Annotated[float, Field(ge=0, le=MAX_DAYS)]
Spread = Annotated[float, Field(ge=0, le=5)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Shape = Annotated[float, Field(ge=0.1, le=1_000)]
EntryMode = Literal["chip", "contactless", "wallet", "swipe", "keyed", "online", "stored"]
OptionalColumn = Literal["terminal", "chain", "category", "region", "online", "entry_mode", "reported_at"]
ONLINE_MODES = ("online", "stored")


def _rising(quantiles: tuple[float, ...]) -> tuple[float, ...]:
    if list(quantiles) != sorted(quantiles):
        raise ValueError("quantiles can't fall; list the days from the least to the most")
    return quantiles


DelayCurve = Annotated[tuple[Days, ...], AfterValidator(_rising)]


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


class EntryModes(Section):
    """Relative weights: the first five among purchases in a shop, the last two among those online."""

    chip: Weight = 0
    contactless: Weight = 0
    wallet: Weight = 0
    swipe: Weight = 0
    keyed: Weight = 0
    online: Weight = 0
    stored: Weight = 0


class Category(Section):
    name: str
    share: float = Field(1, gt=0)
    online_share: Weight | None = None
    median_amount: float = Field(gt=0, le=1e9)
    amount_spread: Spread = 0.7
    entry_modes: EntryModes = EntryModes()
    preauthorised: Share = 0
    least_terminals: int = Field(1, ge=1, le=100)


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
    processors: int = Field(0, ge=0, le=100_000)
    terminals: int = Field(0, ge=0, le=100)
    categories: tuple[Category, ...] = Field((), max_length=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.regions > self.count:
            raise ValueError(f"regions ({self.regions}) exceeds count ({self.count}); every region needs a merchant")
        if len({category.name for category in self.categories}) < len(self.categories):
            raise ValueError("two categories have the same name; rename one")
        if self.categories and all(category.online_share == 0 for category in self.categories):
            raise ValueError("every category has an online_share of 0; raise one")
        return self


class Identity(Section):
    several_ids: Share = 0
    new_ids: Share = 0
    cities: bool = False
    names: bool = False
    name_width: int = Field(22, ge=8, le=100)
    facilitated: Share = 0
    respelled: Share = 0
    renamed: Share = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.names and (self.facilitated or self.respelled or self.renamed):
            raise ValueError("facilitated, respelled and renamed change merchants' names; set names to true")
        return self


class Payments(Section):
    entry_modes: EntryModes = EntryModes()
    holder_spread: Spread = 1
    merchant_spread: Spread = 0.5
    habit: Share = 0.7
    subscriptions: float = Field(0, ge=0, le=30)
    billers: int = Field(20, ge=1, le=100_000)
    declines: Share = 0
    refunds: Share = 0
    reversals: Share = 0
    transaction_ids: bool = False

    @property
    def has_entry_modes(self) -> bool:
        return self.entry_modes != EntryModes()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        used = {mode in ONLINE_MODES for mode, weight in self.entry_modes if weight}
        if len(used) == 1:
            raise ValueError("entry_modes needs a weight for a mode in shops, such as chip, and for online or stored")
        return self


class CashOut(Section):
    """Where a gang spends. With these defaults it shares the outlets of all other thieves."""

    fraud: Literal["any", "counterfeit", "online"] = "any"
    outlets: int | None = Field(None, ge=1, le=100_000)
    own_city: bool = False
    elsewhere: Share = 0

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.own_city and self.fraud == "online":
            raise ValueError("online fraud has no city; set own_city to false, or fraud to counterfeit")
        return self


class Breach(CashOut):
    kind: Literal["merchant", "terminal", "chain", "processor"] = "merchant"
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
    terminals: int = Field(1, ge=1, le=99)
    new_id: bool = False
    entry_modes: tuple[EntryMode, ...] = ()
    captured: Share = 1
    used: Share = 0.1
    exploit_start: date | None = None
    exploit_end: date | None = None
    delay_days: Days = 14
    delay_shape: Shape = 3
    delay_curve: DelayCurve = Field((), max_length=1_000)
    use_days: Days = 0
    fraud_rate: Share | None = None

    def shifted(self, shift: timedelta) -> Breach:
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
        if self.kind in ("chain", "processor") and (self.share is not None or self.merchant_id is not None):
            raise ValueError(f"a {self.kind} has no single share or merchant_id; place it by size_rank or victims")
        if self.terminals > 1 and self.kind != "terminal":
            raise ValueError("terminals counts those that leak at one merchant; set kind to terminal")
        if self.share is not None and self.entry_modes and set(self.entry_modes) <= set(ONLINE_MODES):
            raise ValueError("share pins a shop, which sees no online purchases; place it by size_rank or victims")
        if self.fraud_rate is not None and (self.fraud != "any" or self.outlets or self.own_city):
            raise ValueError("fraud_rate marks a card's own purchases; remove it, or fraud, outlets and own_city")
        if self.merchant_id is not None and self.count > 1:
            raise ValueError("merchant_id names one merchant, so count must be 1")
        return self


class Thieves(Section):
    tested: Share = 0
    test_merchants: int = Field(3, ge=1, le=10_000)
    test_merchant_share: Traffic | None = None
    test_claimed: Share = 0
    test_online: bool = False
    test_lead_days: Days = 1.5
    test_lead_shape: Shape = 1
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
    start: date | None = None
    days: int = Field(28, ge=1, le=MAX_DAYS)
    rate: Share = 1
    delay_days: Days = 0


class Gangs(CashOut):
    count: int = Field(1, ge=1, le=100)
    yearly_rate: float = Field(ge=0, le=100)
    days: int | None = Field(None, ge=1, le=MAX_DAYS)
    one_town: bool = False


class BinAttack(Section):
    count: int = Field(1, ge=1, le=100)
    start: date | None = None
    hours: float = Field(12, gt=0, le=24 * MAX_DAYS)
    guesses: int = Field(3_000, ge=1)
    approved: Share = 0.3
    used: Share = 0.6
    delay_days: Days = 5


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
    gangs: tuple[Gangs, ...] = Field((), max_length=20)
    bin_attacks: tuple[BinAttack, ...] = Field((), max_length=20)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(attack.count * attack.guesses for attack in self.bin_attacks) > MAX_GUESSES:
            raise ValueError(f"bin_attacks are limited to {MAX_GUESSES:,} guesses in all; lower count or guesses")
        return self


class Issuer(Section):
    detected: Share = 1
    missed_purchases: Share = 0
    false_claims: Share = 0
    disputes: Share = 0
    report_delay_days: Days = 0
    report_delay_shape: Shape = 2
    report_delay_curve: DelayCurve = Field((), max_length=1_000)
    reissue: bool = False
    missing_merchant: Share = 0
    hidden_columns: tuple[OptionalColumn, ...] = ()

    @property
    def has_report_dates(self) -> bool:
        return bool(self.report_delay_days or self.report_delay_curve)


class Scenario(Section):
    format_version: Literal[1] = 1
    name: str = "scenario"
    description: str = ""
    start: date = date(2026, 1, 1)
    end: date = date(2026, 3, 31)
    warm_up_days: int = Field(0, ge=0, le=366)
    consumers: Consumers = Consumers()
    merchants: Merchants = Merchants()
    identity: Identity = Identity()
    payments: Payments = Payments()
    breaches: tuple[Breach, ...] = Field((), max_length=1_000)
    thieves: Thieves = Thieves()
    background: Background = Background()
    issuer: Issuer = Issuer()

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def warm_up_start(self) -> date:
        return self.start - timedelta(self.warm_up_days)

    @property
    def daily_rows(self) -> float:
        """Per consumer. Pre-authorisations are counted as if all categories' merchants were of one size."""
        payments, categories = self.payments, self.merchants.categories
        preauthorised = sum(kind.share * kind.preauthorised for kind in categories)
        others = payments.declines + payments.refunds + payments.reversals
        if preauthorised:
            others += preauthorised / sum(kind.share for kind in categories)
        return (self.consumers.daily_rate + payments.subscriptions / 30) * (1 + others)

    @property
    def expected_rows(self) -> float:
        return self.consumers.count * self.daily_rows * self.days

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

    def with_victims(self, victims: float) -> Scenario:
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
            if not self.warm_up_start <= breach.leak_start <= self.end:
                raise ValueError(
                    f"breaches.{number}.leak_start ({breach.leak_start}) is outside start to end "
                    f"({self.start} to {self.end}); move one of them, or raise warm_up_days for an earlier leak"
                )
            if breach.leak_end < self.start:
                raise ValueError(
                    f"breaches.{number} ends before start ({self.start}), so no row could show it; move leak_end, "
                    "or use background.gangs for cards stolen outside the data"
                )
            if breach.category not in (None, *(category.name for category in self.merchants.categories)):
                raise ValueError(
                    f"breaches.{number}.category ('{breach.category}') is not in merchants.categories; add it"
                )
            if breach.kind == "chain" and not self.merchants.chains:
                raise ValueError(f"breaches.{number} is at a chain; set merchants.chains to 1 or more")
            if breach.kind == "processor" and not self.merchants.processors:
                raise ValueError(f"breaches.{number} is at a processor; set merchants.processors to 1 or more")
            if breach.kind == "terminal" and self.merchants.terminals <= breach.terminals:
                raise ValueError(
                    f"breaches.{number} is at a terminal; set merchants.terminals to {breach.terminals + 1} or more"
                )
        regional: list[Wave | Breach] = [*self.background.waves, *self.breaches]
        if any((item.region_rank or 0) > self.merchants.regions for item in regional):
            raise ValueError(f"a region_rank exceeds merchants.regions ({self.merchants.regions}); lower it")
        return self

    @model_validator(mode="after")
    def _has_what_its_features_need(self) -> Self:
        spenders: list[CashOut] = [*self.breaches, *self.background.gangs]
        need_entry_modes: dict[str, object] = {
            "a breach's entry_modes": any(breach.entry_modes for breach in self.breaches),
            "a category's entry_modes": any(kind.entry_modes != EntryModes() for kind in self.merchants.categories),
            "payments.subscriptions": self.payments.subscriptions,
        }
        need_online: dict[str, object] = {
            "online fraud": any(spender.fraud == "online" for spender in spenders),
            "thieves.test_online": self.thieves.test_online,
            "background.bin_attacks": self.background.bin_attacks,
            "payments.subscriptions": self.payments.subscriptions,
        }
        for feature, used in need_entry_modes.items():
            if used and not self.payments.has_entry_modes:
                raise ValueError(f"{feature} needs entry modes; give their weights in payments.entry_modes")
        for feature, used in need_online.items():
            if used and not self.consumers.online_share:
                raise ValueError(f"{feature} needs online merchants; set consumers.online_share above 0")
        if any(breach.new_id for breach in self.breaches) and not self.identity.new_ids:
            raise ValueError("new_id would give the breach away if no other id changed; set identity.new_ids above 0")
        if self.identity.several_ids and self.merchants.terminals < 2:
            raise ValueError("identity.several_ids divides a shop's terminals; set merchants.terminals to 2 or more")
        if self.identity.names and self.merchants.count > MAX_NAMED_MERCHANTS:
            raise ValueError(f"identity.names is limited to {MAX_NAMED_MERCHANTS:,} merchants; lower merchants.count")
        for number, attack in enumerate(self.background.bin_attacks):
            if attack.start and not self.warm_up_start <= attack.start <= self.end:
                raise ValueError(f"background.bin_attacks.{number}.start is outside start to end; move one of them")
        for number, rogue in enumerate(self.background.rogues):
            if rogue.start and not self.start - timedelta(rogue.days) < rogue.start <= self.end:
                raise ValueError(f"background.rogues.{number} cheats on no day from start to end; move its start")
        return self
