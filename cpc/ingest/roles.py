"""Which column plays which role, by its name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import polars as pl

from cpc.errors import CpcError, require, suggestion
from cpc.tables import scalar

Vocabulary = Mapping[str, Sequence[str]]
Chosen = dict[str, list[str]]

_ID = "(id|no|nr|nbr|num|number|key|code|ref|identifier)"
_TX = "(transaction|trans|txn|trx|tran|tx|auth|authori[sz]ation|purchase|event|payment|order)"
_CARD = "(masked|hashed|tokeni[sz]ed|credit|debit|payment)?(card|cc|pan|primaryaccountnumber)"
_SHOP = "(merchant|merch|mrch|cardacceptor|acceptor|store|shop|retailer|vendor|seller|payee|outlet)"
_OWNER = f"(account|acct|customer|cust|user|consumer|client|member|cardholder){_ID}?"
_TERMINAL = f"(terminal|term|pos|atm|posterminal|merchantterminal){_ID}?|tid"
_WHEN = "(at|on|date|dt|time|datetime|timestamp|ts|day)"
_ZONE = "(utc|gmt|local)?"

# For each role, patterns for a name without case, spaces or punctuation. An earlier pattern beats a later one.
TRANSACTIONS: Vocabulary = {
    "card": (
        f"{_CARD}({_ID}|token|hash)(masked|hash)?|pan",
        f"{_CARD}(masked)?",
        f"(account|acct){_ID}?",
        _OWNER,
        f"({_CARD})?last(4|four)(digits)?",
    ),
    "merchant": (
        f"(merchant|merch|mrch|cardacceptor|acceptor){_ID}|mid",
        f"{_SHOP}{_ID}",
        "merchant",
        f"{_SHOP}(name|nm)?|dba(name)?",
        _TERMINAL,
        f"{_SHOP}?(description|descriptor)",
    ),
    "name": (f"{_SHOP}(name|nm)|dba(name)?", _SHOP, f"{_SHOP}(description|descriptor)"),
    "time": (
        f"{_TX}?(timestamp|datetime|dttm|ts){_ZONE}|transdatetranstime|dateandtime",
        f"{_TX}(date|dt){_ZONE}",
        f"(local)?(date|dt){_ZONE}",
        f"(created|occurred|authori[sz]ed|transacted|purchased){_WHEN}",
        "(unix|epoch)(time|timestamp|seconds|ms)?",
        f"(post|posted|posting|booking|settlement){_WHEN}",
        f"{_TX}?day({_ID}|index)?",
        f"{_TX}?(time|when){_ZONE}",
    ),
    "fraud": (
        f"(is|has|confirmed|{_TX})?fraud(ulent)?(flag|ind|indicator|label|yn|reported|confirmed|status)?",
        "(is)?(disputed?|chargeback)(flag|status)?",
        "label|class|target",
    ),
    "amount": (
        f"{_TX}?(amount|amt)",
        f"(billing|billed|{_TX})?(amount|amt)(usd|eur|gbp|[a-z]{{3}})?",
        "value|total|price|sum",
    ),
    "currency": (f"{_TX}?(currency|ccy|curr)(code)?", "billingcurrency(code)?"),
    "reported_at": (
        f"(fraud)?(report|reported|claim|claimed|dispute|disputed|chargeback){_WHEN}|date(reported|claimed)|reported",
    ),
    "transaction_id": (f"{_TX}(id|no|nr|nbr|num|number|key|ref|reference)", "id|reference|rrn|arn"),
    "terminal": (_TERMINAL,),
    "group": (f"(merchant)?(chain|group)({_ID})?", "(merchant)?(chain|group)name"),
    "status": ("(card|account|acct)(status|state)", "status"),
    "outcome": (
        f"{_TX}?(response(code)?|respcode|result|outcome|decision)|{_TX}status|(is)?(declined|approved)",
        "status",
    ),
    "category": ("(merchant)?category|mcc",),
    "transaction_type": (f"{_TX}(type|kind)|proc(essing)?code", "type|kind"),
    "entry_mode": (
        "(pos|card|pan)?entry(mode|method|type)?(code)?|posmode",
        "usechip|(card)?(read|input)mode",
    ),
    "region": ("(merchant)?region", f"{_SHOP}?(city|town|place|location)"),
    "online": ("(is)?online",),
}
# These never stop a run: where two columns fit equally, the role stays empty.
_NEVER_ASKED = ("name", "outcome", "category", "region", "online", "status", "transaction_id", "transaction_type",
"entry_mode")
    "name",
    "outcome",
    "category",
    "region",
    "online",
    "status",
    "transaction_id",
    "transaction_type",
    "entry_mode",
)
_CLOCK = f"{_TX}?(local)?(time|tm)(ofday)?{_ZONE}"
_CARD_STATES = "open|active|closed|blocked|cancel|inactive|lost|stolen|expired|reissued"


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def sql_name(role: str) -> str:
    """The role's column in SQL, where `group` and `time` are keywords."""
    return {"group": "chain", "time": "happened"}.get(role, role)


def option(role: str) -> str:
    return "--" + role.replace("_", "-")


def recognised(header: Sequence[str], vocabulary: Vocabulary, named: Mapping[str, str]) -> int:
    """How many roles a row would fill if it were the header."""
    cells = {plain(cell) for cell in header if len(cell) < 100}
    asked = sum(plain(part) in cells for names in named.values() for part in {names, *names.split(",")})
    return asked + sum(any(re.fullmatch("|".join(tiers), cell) for cell in cells) for tiers in vocabulary.values())


def choose(sample: pl.DataFrame, vocabulary: Vocabulary, named: Mapping[str, str], label: str) -> Chosen:
    """The columns of each role that can be filled."""
    chosen = {role: _named(names, role, sample.columns, label) for role, names in named.items() if role in vocabulary}
    for role, tiers in vocabulary.items():
        if role in named:
            continue
        taken = {name for names in chosen.values() for name in names}
        free = [name for name in sample.columns if name not in taken and _plausible(role, sample[name])]
        if role == "time" and (parts := _date_parts(free)) and not _matching(free, "|".join(tiers[:3])):
            chosen[role] = parts
        elif found := next(filter(None, (_matching(free, tier) for tier in tiers)), None):
            if len(found) == 1:
                chosen[role] = found
            elif role not in _NEVER_ASKED:
                raise CpcError(
                    f"{label}: the {role} could be {' or '.join(map(repr, found))}. Pass {option(role)} COLUMN."
                )
    free = [name for name in sample.columns if all(name not in names for names in chosen.values())]
    if "card" in chosen and "card" not in named:
        chosen["card"] = _owners_needed(sample, chosen["card"][0], _matching(free, _OWNER)) + chosen["card"]
    if len(chosen.get("time", ())) in (1, 3) and "time" not in named:
        clocks = [name for name in _matching(free, _CLOCK) if _is_clock(sample[name])]
        has_own = sample[chosen["time"][0]].cast(pl.String).str.contains(r"[1-9]\d?:\d|:\d?[1-9]").any()
        chosen["time"] += [] if has_own else clocks[:1]
    return {role: chosen[role] for role in vocabulary if chosen.get(role)}


def _named(names: str, role: str, header: Sequence[str], label: str) -> list[str]:
    by_plain = {plain(name): name for name in header} | {name: name for name in header}
    if names.lower() == "none" and "none" not in by_plain:
        return []
    parts = [names] if names in by_plain or role not in ("card", "time") else re.split("[,+]", names)
    for part in parts:
        known = part in by_plain or plain(part) in by_plain
        require(known, f"{label} has no column '{part}' for {option(role)}. {suggestion(part, header)}")
    return [by_plain.get(part) or by_plain[plain(part)] for part in parts]


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def _date_parts(names: Sequence[str]) -> list[str]:
    parts = [_matching(names, f"{_TX}?{part}") for part in ("(year|yr)", "month", "day(ofmonth)?")]
    return [found[0] for found in parts] if all(parts) else []


def _is_clock(values: pl.Series) -> bool:
    return bool(values.cast(pl.String).str.contains(r"^\s*(\d{1,2}:\d\d|$)").all())


def _plausible(role: str, values: pl.Series) -> bool:
    """Vague names are believed only where the values agree."""
    name = plain(values.name)
    if values.dtype.is_nested():
        return False
    if (role, name) == ("status", "status"):
        return bool(values.cast(pl.String).str.to_lowercase().str.contains(_CARD_STATES).any())
    if (role, name) == ("reported_at", "reported"):
        return bool(values.cast(pl.String).str.contains(r"\d\d").all())
    return role != "time" or not (values.count() and _is_clock(values))


def _owners_needed(sample: pl.DataFrame, card: str, owners: list[str]) -> list[str]:
    """A card's owner is part of its key where the card is only a number within an account, or is masked."""
    if not owners or sample.is_empty():
        return []
    text = sample[card].cast(pl.String).str.strip_chars()
    shared = sample.group_by(card).agg(pl.col(owners[0]).n_unique())[owners[0]].mean()
    partial = text.str.contains(r"^\d{1,2}$|[*•]|[xX]{3}").all() or "last" in plain(card)
    return owners[:1] if partial or scalar(shared) > 1.5 else []
