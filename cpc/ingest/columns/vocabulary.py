"""The roles that columns play, and the names by which each is recognised."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

Vocabulary = Mapping[str, Sequence[str]]

GROUPS = ("group", *(f"group_{number}" for number in range(2, 9)))  # one role for each column of groups
IDS = ("card", "merchant", "terminal", *GROUPS)
ROW_IDS = ("transaction_id", "reference")
TIMES = ("time", "reported_at", "window_start", "window_end")
COMBINED = ("outcome", "transaction_type")  # these take every column that fits, since any may mark a row

_ID = "(id|no|nr|nbr|num|number|key|code|ref|identifier)"
_TX = "(transaction|trans|txn|trx|tran|tx|auth|authori[sz]ation|purchase|event|payment|order)"
_CARD = "(masked|hashed|tokeni[sz]ed|credit|debit|payment)?(card|cc|pan|primaryaccountnumber)"
_SHOP = "(merchant|merch|mrch|cardacceptor|acceptor|store|shop|retailer|vendor|seller|payee|outlet)"
OWNER = f"(account|acct|customer|cust|user|consumer|client|member|cardholder){_ID}?"
_TERMINAL = f"(terminal|term|pos|atm|posterminal|merchantterminal){_ID}?|tid"
OWN_IDS = ("id", "reference")  # names for a row's number in its own table
_REFERENCES = (  # that the card networks give a transaction
    "arn|(acquirer|acq)s?(reference|ref)(number|no|num|nbr|data|id)?(arn)?",
    "rrn|retrieval(reference|ref)(number|no|num|nbr)?(rrn)?",
)
_WHEN = "(at|on|date|dt|time|datetime|timestamp|ts|day)"
_ZONE = "(utc|gmt|local)?"
# What merchants may share, after their chain. The card's side (its BIN, brand, network or issuer) is no group.
_SHARED = (
    "(merchant|payment|acquiring)?processor",
    "(merchant)?(acquirer|acq|acquiring)(bank|institution|inst)?",
    "(payment)?(gateway|serviceprovider)|psp",
    "(payment)?(facilitator|aggregator)|payfac",
    "(pos|terminal|software|possoftware)(vendor|provider)|pos(software|system)|(ecommerce|merchant)platform",
    "merchantbrand|franchise|parent(merchant|company)|merchantparent",
)
_SHARED_BY_ID = ("(id|identifier|identificationcode|idcode)", "(bin|ica)", "(code|no|nbr|num|number)?", "name")

# For each role, patterns for a name without case, spaces or punctuation. An earlier pattern beats a later one.
TRANSACTIONS: Vocabulary = {
    "card": (
        f"{_CARD}({_ID}|token|hash)(masked|hash)?|pan",
        f"{_CARD}(masked)?",
        f"(account|acct){_ID}?",
        OWNER,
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
    "name": (
        f"{_SHOP}(name|nm)|dba(name)?",
        _SHOP,
        f"{_SHOP}(description|descriptor)",
        f"{_SHOP}name(and)?location|(statement|billing)?descriptor",
    ),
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
        "value|total|price|sum|(settlement|settled|debit)(amount|amt)",
    ),
    "currency": (f"{_TX}?(currency|ccy|curr)(code)?", "billingcurrency(code)?"),
    "reported_at": (
        f"(fraud)?(report|reported|claim|claimed|dispute|disputed|chargeback){_WHEN}|date(reported|claimed)|reported",
        f"fraud(issue|post|posted){_WHEN}",
    ),
    "transaction_id": (
        f"(orig|original|disputed|fraud|related)?{_TX}(id|identifier|no|nr|nbr|num|number|key|ref|reference)",
        "|".join(OWN_IDS),
        *_REFERENCES,
    ),
    "reference": _REFERENCES,
    "terminal": (_TERMINAL,),
    "group": (f"(merchant)?(chain|group)({_ID})?", "(merchant)?(chain|group)name"),
    **{role: [f"({name}){end}" for end in _SHARED_BY_ID] for role, name in zip(GROUPS[1:], _SHARED, strict=False)},
    **dict.fromkeys(GROUPS[1 + len(_SHARED) :], ()),  # only the user fills these
    "status": ("(card|account|acct)(status|state)", "status"),
    "outcome": (
        f"{_TX}?(response(code)?|respcode|result|outcome|decision|status)|(is)?(declined|approved)|approvalstatus",
    ),
    "category": (
        "(merchant)?category",
        f"mcc({_ID})?|(merchant)?category(code|id)",
        "(mcc|category)(name|description)",
    ),
    "transaction_type": (
        f"{_TX}(type|kind)|proc(essing)?code|type|kind|mti|messagetype(indicator)?",
        "(is)?(refund|reversal)(flag|ind|indicator)?|(drcr|crdr|debitcredit|creditdebit|dc)(flag|ind|indicator|code)?",
    ),
    "reason": (
        "(dispute|chargeback|claim|cb|message)?reason(code|cd)|disputecondition",
        "(dispute|chargeback|claim|cb)?reason(description|desc|text)?",
        "(dispute|chargeback|claim)(type|category)",
    ),
    "entry_mode": (
        "(pos|card|pan)?entry(mode|method|type)?(code)?|posmode",
        "usechip|(card)?(read|input)mode",
    ),
    "region": ("(merchant)?region", f"{_SHOP}?(city|town|place|location)"),
    "online": ("(is)?online",),
}
CLOCK = f"{_TX}?(local)?(time|tm)(ofday)?{_ZONE}"
DATE_PARTS = tuple(f"{_TX}?{part}" for part in ("(year|yr)", "month", "day(ofmonth)?"))


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def sql_name(role: str) -> str:
    """The role's column in SQL, where `group` and `time` are keywords."""
    return "happened" if role == "time" else role.replace("group", "chain")
