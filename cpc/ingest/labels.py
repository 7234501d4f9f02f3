"""What an export's words and codes mean: outcomes, transaction types, card statuses and reasons for a dispute.

Each function returns None for a label that it doesn't know, and the caller says so.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from cpc.engine.base import Engine, literals

YES = ("1", "true", "yes", "y", "t", "1.0", "wahr", "vrai", "ja", "oui")
NO = ("0", "false", "no", "n", "f", "0.0", "falsch", "faux", "nein", "non")

_DECLINED = (
    r"declin|denied|deny|reject|refus|refer|fail|error|invalid|incorrect|not hono|insufficient|nsf|exceed|expired|"
    r"blocked|restricted|pick.?up|lost|stolen|suspect|time.?out|cancel|void|reversed|refunded|^d$|"
    r"(not |un|dis)(approv|authori|accept|success|permit)"
)
_APPROVED = r"approv|accept|success|authori[sz]ed|settled|posted|complete|cleared|captured|pending|paid|^(a|ok)$"
_APPROVING_CODES = ("0", "8", "10", "11", "16", "85", "y1", "y3")  # of ISO 8583, without leading zeros
_REFUND = r"refund|revers|return|void|chargeback|credit (voucher|note|adj)|deposit|^20(\d{4})?$|^(cr|rev|ref)$"
_PURCHASE = (
    r"purchase|sale|pre.?auth|auth|payment|withdraw|cash|atm|pos\b|debit|charge|recurring|subscription|completion|"
    r"online|e.?com|verif|^0?[019]$|^0[019]\d{4}$|^dr$"
)
_CLOSED = r"clos|block|cancel|(in|de|not )activ|terminat|lost|stolen|expir|reissu|replac|revok|delet|^hot|compromis|^c$"
_OPEN = r"^(card |account )?(re)?(open|activ|normal|valid|current|good|live|enabled|unblocked|issued|new)|^(a|o|ok)$"
_FRAUD_CODE = r"\b(10\.[1-5]|48(37|40|49|63|70|71))\b"  # Visa's and Mastercard's
_OTHER_CODE = r"\b(1[1-3]\.\d|48(07|08|12|31|34|41|42|46|53|54|55|59|60))\b"
_OTHER_REASON = (
    r"(no|non|not|friendly|first.party).?(a )?fraud|not (been )?(receiv|provid|render|deliver|as descri|processed)|"
    r"non.?(receipt|delivery)|duplicat|twice|cancel|defect|damaged|(incorrect|wrong) amount|other means|"
    r"late present|processing error|quality|misrepresent|counterfeit (merchandise|goods)|refund"
)
_FRAUD_REASON = (
    r"fraud|unauthori|(not|no cardholder) authori|counterfeit|stolen|lost|skimm|compromis|takeover|"
    r"card.(absent|not.present)|cnp|(not |un)recogni|liability shift"
)


def is_declined(label: str, column: str) -> bool | None:
    """Whether an attempt moved no money. The column's name says what a yes or a code means."""
    if label in (*YES, *NO) and re.search("declin|approv", column):
        return (label in YES) == ("declin" in column)
    code = re.match(r"(\d{1,3}|[a-z]\d|\d[a-z])(\.0)?\b", label)
    if code and re.search("resp|code", column):
        return (code[1].lstrip("0") or "0") not in _APPROVING_CODES
    return _first_match(label, _DECLINED, _APPROVED)


def is_refund(label: str, column: str) -> bool | None:
    return _first_match(label, _REFUND, _PURCHASE)


def is_closed(label: str, column: str) -> bool | None:
    is_open = _first_match(label, _OPEN, _CLOSED)
    return None if is_open is None else not is_open


def is_fraud_reason(label: str, column: str) -> bool | None:
    by_code = _first_match(label, _FRAUD_CODE, _OTHER_CODE)
    if by_code is not None:
        return by_code
    is_other = _first_match(label, _OTHER_REASON, _FRAUD_REASON)
    return None if is_other is None else not is_other


def _first_match(label: str, true_pattern: str, false_pattern: str) -> bool | None:
    if re.search(true_pattern, label):
        return True
    return False if re.search(false_pattern, label) else None


def stated_labels(option_value: str) -> list[str]:
    """The labels in an option such as --fraud-value, which may be one label with a comma in it, or several."""
    return [label.strip().lower() for label in (option_value, *option_value.split(","))]


@dataclass(frozen=True)
class Labels:
    """A column's labels, sorted by their meaning, each with its number of rows."""

    column: str
    yes: dict[str, int]
    no: dict[str, int]
    unknown: dict[str, int]

    def among(self, labels: dict[str, int]) -> str:
        """SQL for whether a row has one of these labels."""
        return f"coalesce(CAST({self.column} AS VARCHAR) IN ({literals(labels)}), false)" if labels else "false"


def sort_labels(
    engine: Engine, rows: str, column: str, name: str, meaning: Callable[[str, str], bool | None], stated: str | None
) -> Labels:
    """Sort by `meaning`, or by the labels that the user `stated` to mean yes. `name` is the user's for the column."""
    counts = engine.query(f"""
        SELECT CAST({column} AS VARCHAR) AS label, count(*) AS n FROM {rows} WHERE {column} IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1""")
    by_meaning: dict[bool | None, dict[str, int]] = {True: {}, False: {}, None: {}}
    for label, count in counts.rows():
        if text := label.strip().lower():
            verdict = meaning(text.replace("_", " "), name.lower()) if stated is None else text in stated_labels(stated)
            by_meaning[verdict][label] = count
    return Labels(column, by_meaning[True], by_meaning[False], by_meaning[None])


def listed(labels: dict[str, int], most: int = 8) -> str:
    shown = ", ".join(f"'{label.strip()[:40]}' ({count:,})" for label, count in list(labels.items())[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"
