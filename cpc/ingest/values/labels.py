"""What an export's words and codes mean: outcomes, transaction types, card statuses and reasons for a dispute.

Each function returns None for a label that it doesn't know, and the caller says so.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from cpc.engine.base import Engine, literals
from cpc.errors import require

Meaning = Callable[[str, str], bool | None]  # of a label, in a column of this name

YES = ("1", "true", "yes", "y", "t", "1.0", "wahr", "vrai", "ja", "oui")
NO = ("0", "false", "no", "n", "f", "0.0", "falsch", "faux", "nein", "non")

_DECLINED = (
    r"declin|denied|deny|reject|refus|refer|fail|error|invalid|incorrect|not hono|insufficient|nsf|exceed|expired|"
    r"blocked|restricted|pick.?up|lost|stolen|suspect|time.?out|cancel|void|revers|refund|^d$|"
    r"(not |un|dis)(approv|authori|accept|success|permit)"
)
_APPROVED = r"approv|accept|succe|authori[sz]ed|settled|posted|complete|cleared|captured|pending|paid|^(a|ok)$"
# ISO 8583's response codes. 001 to 007 approve in one version of it, and decline in another.
_APPROVING_CODE = r"(0+|0*(8|10|11|16|85|87)|y[13])(\.0)?\b"
_DECLINING_CODE = r"(?!00[1-7])(\d{1,3}|[bnpqrz]\d|\d[a-z])(\.0)?\b"
_REFUND = r"\b(refund(s|ed)?|revers\w*|returns?|void(ed)?|chargeback|credit (voucher|note|adj\w*))\b|^(cr|rev|deposit)$"
_PURCHASE = (
    r"purchase|sale|auth|payment|withdraw|cash|atm|pos\b|debit|charge|recurring|subscription|completion|online|"
    r"e.?com|verif|^dr$"
)
_CLOSED = r"clos|block|cancel|(in|de|not )activ|terminat|lost|stolen|expired|reissued|replaced|revok|delet|^hot|^c$"
_OPEN = (
    r"^(card |account )?(re)?(open|activ|normal|valid|current|good|live|enabled|issued|new)|^(a|o|ok)$|"
    r"(not |un)(clos|block|cancel|expir)"
)
_FRAUD_CODE = r"\b(10\.[1-5]|48(37|40|49|63|70|71))\b"  # Visa's and Mastercard's
_OTHER_CODE = r"\b(1[1-3]\.\d|48(07|08|12|31|34|41|42|46|53|54|55|59|60))\b"
_NO_FRAUD = r"\b(no|non|not|friendly|first.party).?(a )?fraud|fraud.{0,3}(not (confirm|found)|unconfirmed|ruled out)"
_FRAUD = r"fraud|unauthori|(not|no cardholder) authori|card (was )?(not|never) receiv"
_OTHER_REASON = (
    r"not (been )?(receiv|provid|render|deliver|as descri|processed)|non.?(receipt|delivery)|duplicat|twice|cancel|"
    r"defect|damaged|(incorrect|wrong) amount|other means|late present|processing error|quality|misrepresent|"
    r"merchandise|goods|package|parcel|refund|billing error|(consumer|merchant|service) dispute"
)
_STOLEN = r"counterfeit|stolen|lost|skimm|compromis|takeover|card.(absent|not.present)|cnp|(not |un)recogni|liability"
SEPARATOR = "|"  # between the labels of a role that has several columns


def is_declined(label: str, column: str) -> bool | None:
    """Whether an attempt moved no money. The column's name says what a yes or a code means."""
    if label in (*YES, *NO) and re.search("declin|approv", column):
        return (label in YES) == ("declin" in column)
    rules = [("^approved", False), (_DECLINED, True), (_APPROVED, False)]
    if re.search("resp|code", column):
        rules = [(f"^{_APPROVING_CODE}", False), (f"^{_DECLINING_CODE}", True), *rules]
    return _first_match(label, *rules)


def is_undone(label: str) -> bool:
    """Whether an outcome says that a payment was taken back, as against refused."""
    return bool(re.search("(?i)revers|refund|void", label)) and not re.search("(?i)declin|fail|reject", label)


def is_refund(label: str, column: str) -> bool | None:
    if label in (*YES, *NO) and re.search("refund|revers", column):
        return label in YES
    rules = [(_REFUND, True), (_PURCHASE, False)]
    if re.search("credit|cr$|^cr|^d.?c", column):
        rules += [("^c(redit)?$", True), ("^d$", False)]
    elif re.search("mti|message", column):  # ISO 8583's message types
        rules += [(r"^\d?4\d\d$", True), (r"^\d?[12]\d\d$", False)]
    else:  # and its processing codes
        rules += [(r"^20(\d{4})?$", True), (r"^0?[019]$|^0[019]\d{4}$", False)]
    return _first_match(label, *rules)


def is_closed(label: str, column: str) -> bool | None:
    return _first_match(label, (_OPEN, False), (_CLOSED, True))


def is_fraud_reason(label: str, column: str) -> bool | None:
    codes, words = ((_FRAUD_CODE, True), (_OTHER_CODE, False)), ((_NO_FRAUD, False), (_FRAUD, True))
    return _first_match(label, *codes, *words, (_OTHER_REASON, False), (_STOLEN, True))


def _first_match(label: str, *rules: tuple[str, bool]) -> bool | None:
    return next((meaning for pattern, meaning in rules if re.search(pattern, label)), None)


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
    engine: Engine, rows: str, column: str, titles: list[str], meaning: Meaning, stated: str | None = None
) -> Labels:
    """Sort by `meaning`, or by the labels that the user `stated` to mean yes. `titles` are the user's columns."""
    counts = engine.query(f"""
        SELECT CAST({column} AS VARCHAR) AS label, count(*) AS n FROM {rows} WHERE {column} IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1""")
    by_meaning: dict[bool | None, dict[str, int]] = {True: {}, False: {}, None: {}}
    for label, count in counts.rows():
        texts = (text.strip().lower() for text in label.split(SEPARATOR, len(titles) - 1))
        verdicts = {
            meaning(text.replace("_", " "), title.lower()) if stated is None else text in stated_labels(stated)
            for text, title in zip(texts, titles, strict=False)
            if text
        }
        if verdicts:  # of several columns, one that says yes decides
            by_meaning[next(verdict for verdict in (True, False, None) if verdict in verdicts)][label] = count
    if stated is not None and not by_meaning[True]:
        known = sort_labels(engine, rows, column, titles, meaning).yes
        require(not known, f"No row of '{','.join(titles)}' has the label '{stated}'. Did you mean {listed(known)}?")
    return Labels(column, by_meaning[True], by_meaning[False], by_meaning[None])


def listed(labels: dict[str, int], most: int = 8) -> str:
    shown = ", ".join(f"'{label.strip()[:40]}' ({count:,})" for label, count in list(labels.items())[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"
