"""The steps from a user's export to the table that every method reads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cpc.engine.base import Engine, select_list
from cpc.errors import require
from cpc.ingest.claims.matching import match_claims
from cpc.ingest.claims.reading import Claims, read_claims
from cpc.ingest.columns.roles import Chosen, Form
from cpc.ingest.columns.staging import Staged, stage
from cpc.ingest.columns.table import Table, open_table
from cpc.ingest.columns.vocabulary import TRANSACTIONS, sql_name
from cpc.ingest.export_rows import Export
from cpc.ingest.intake import Intake
from cpc.ingest.long_numbers import long_numbers
from cpc.ingest.options import Reading
from cpc.ingest.own_columns import PASSED_ON, columns_to_carry
from cpc.ingest.period import STRAY_GAP_DAYS, without_strays
from cpc.ingest.routing import engine_for
from cpc.ingest.rows import agreement, meanings
from cpc.ingest.rows.refund_signs import RefundSigns
from cpc.ingest.rows.refunds import without_refunds
from cpc.ingest.rows.repeats import without_repeats
from cpc.ingest.rows.where import define_filtered, typed
from cpc.ingest.sources.finding import find_files, is_world
from cpc.ingest.standard import with_day_numbers
from cpc.ingest.values.dates import DAY_FIRST, MONTH_FIRST
from cpc.ingest.values.ids import check_masks, check_zeros
from cpc.masking import LongNumbers
from cpc.progress import notice
from cpc.tables import to_date
from cpc.text import counted

_PAGE_ROWS = 500  # a header that is repeated more often than this starts a page, and not another export


def load_transactions(engine: Engine, source: Any, reading: Reading) -> tuple[Intake, LongNumbers, Export]:
    """Define `loaded`, with the columns that docs/input.md lists, and `loaded_days`, its rows per day."""
    notes: list[str] = []
    from_world = isinstance(source, str | Path) and is_world(Path(source))
    reading = with_worlds_claims(source, reading)
    table = open_transactions(engine, source, reading, notes)
    columns = table.titles()
    engine.titles = {sql_name(role): table.title(role) for role in table.chosen}
    announce_columns(table)
    worker = engine_for(engine, table, reading)
    worker.expect_input(sum(file.text_size for raw in table.raws for file in raw.files))
    carried = columns_to_carry(table) if reading.every_column else []
    staged = stage(worker, table, notes, reading.where or "", carried=carried)
    check_masks(staged.ids["card"], table.title("card"), table.locate, notes)
    check_zeros(staged.ids["card"], table.locate)
    numbers = long_numbers(staged.ids, engine.titles)
    engine.titles = {**engine.titles, **{staged.others[title]: title for title in carried}}
    rows = worker.count(staged.rows)
    agreement.check_spellings(worker, staged, rows)

    intake = Intake(columns, sum(len(raw.files) for raw in table.raws), rows, rows, assumptions=notes)
    loading = Loading(worker, staged, reading, intake, staged.rows)
    loading.read_labels()
    loading.drop_incomplete_rows()
    loading.drop_repeats(may_overlap=len(table.files) > 1 and not from_world)
    loading.add_claims()
    loading.apply_where()
    loading.standardise()
    loading.decide_period()
    if worker is not engine:
        engine.adopt("loaded")
        engine.adopt("loaded_days")
    return intake, numbers, Export(worker, staged)


def with_worlds_claims(source: Any, reading: Reading) -> Reading:
    """A simulated world's own claims are read without being named."""
    if reading.fraud_reports is not None or not (isinstance(source, str | Path) and is_world(Path(source))):
        return reading
    claims = Path(source, "claims.csv")
    return replace(reading, fraud_reports=claims) if claims.is_file() else reading


def files_set_apart(reading: Reading) -> list[Path]:
    """The files that are not transactions, even if they lie among them."""
    claims = find_files(reading.fraud_reports, []) if isinstance(reading.fraud_reports, str | Path) else []
    return [*reading.other_files, *claims]


def open_transactions(
    engine: Engine, source: Any, reading: Reading, notes: list[str], preferred: Chosen | None = None
) -> Table:
    form = transactions_form(reading)
    return open_table(engine, form, source, reading.columns, notes, files_set_apart(reading), preferred)


def announce_columns(table: Table) -> None:
    notice("Columns: " + ", ".join(f"{role.replace('_', ' ')} = {names}" for role, names in table.titles().items()))


def transactions_form(reading: Reading) -> Form:
    required, vocabulary = ["card", "merchant", "time"], dict(TRANSACTIONS)
    if reading.fraud_reports is None:
        if reading.needs_fraud:
            required.append("fraud")
        del vocabulary["reference"]  # only claims need it
    else:
        del vocabulary["reason"]  # the claims have their own
    return Form("input", vocabulary, required, has_options=True)


@dataclass
class Loading:
    """Each step replaces `rows` by a new relation, and accounts in `intake` for the rows that it leaves out."""

    engine: Engine
    staged: Staged
    reading: Reading
    intake: Intake
    rows: str
    is_fraud: str = "false"  # SQL
    reported_at: str | None = None
    _refund_signs: RefundSigns | None = None

    @property
    def table(self) -> Table:
        return self.staged.table

    def refund_signs(self) -> RefundSigns:
        if self._refund_signs is None:
            self._refund_signs = RefundSigns.of(self.engine, self.rows, self.table)
        return self._refund_signs

    def read_labels(self) -> None:
        engine, chosen = self.engine, self.table.chosen
        if "fraud" in chosen:
            self.is_fraud = meanings.fraud(engine, self.rows, self.table, self.intake.assumptions)
        if "reported_at" in chosen:
            self.reported_at = "reported_at"
        if "fraud" in chosen and self.table.options.fraud_value is not None:
            labels = engine.query(f"""
                SELECT coalesce(trim(fraud_label), '') AS label, count(*) AS n FROM {self.rows}
                WHERE NOT fraud AND NOT is_header GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20""")
            self.intake.other_labels = {label[:60]: count for label, count in labels.rows()}

    def drop_incomplete_rows(self) -> None:
        if any(raw.rejects for raw in self.table.raws):
            self._drop("repeated_header", "is_header")
            self._drop("blank", "card IS NULL AND merchant IS NULL AND happened IS NULL")
        self._drop("no_card", "card IS NULL")
        self._drop("no_date", "happened IS NULL")

    @property
    def has_joined_exports(self) -> bool:
        return 0 < self.intake.set_aside.get("repeated_header", 0) < self.intake.rows / _PAGE_ROWS

    def drop_repeats(self, may_overlap: bool) -> None:
        part = "file" if may_overlap else None
        if self.has_joined_exports:
            part = "file + headers"
        unique = without_repeats(self.engine, self.rows, self.table, part)
        if unique != self.rows:
            self.intake.leave_out("repeated_transaction", self.intake.rows - self.engine.count(unique))
            self.rows = unique

    def add_claims(self) -> None:
        if self.reading.fraud_reports is None:
            return
        engine, notes = self.engine, self.intake.assumptions
        claims = self.read_claims()
        is_refund = self.refund_signs().sql or "false"
        joined, self.intake.claims = match_claims(engine, self.rows, self.table, claims, is_refund, notes)
        engine.define("with_claims", joined)
        self.rows, self.is_fraud = "with_claims", f"({self.is_fraud} OR claimed)"
        if "reported_at" in claims.table.chosen:
            self.reported_at = f"coalesce(claim_reported_at, {self.reported_at or 'NULL'})"

    def read_claims(self) -> Claims:
        return read_claims(self.engine.reader, self.reading, self.staged, self.intake.assumptions)

    def apply_where(self) -> None:
        if condition := self.reading.where:
            standard = self._columns() | {role: role for role in ("amount", "status") if role in self.table.chosen}
            if "declined" in condition.lower() and "outcome" in self.table.chosen:
                standard["declined"] = meanings.declined(self.engine, self.rows, self.table, self.is_fraud, [])
            kept = define_filtered(self.engine, "kept", self.rows, self.staged, standard, condition, "--where")
            frauds = self.engine.count(self.rows, self.is_fraud) - self.engine.count("kept", self.is_fraud)
            self.intake.leave_out("outside_where", self.intake.rows - kept, frauds)
            self.rows, self._refund_signs = "kept", None  # the rows that are left may have another usual sign

    def standardise(self) -> None:
        engine, table, notes, columns = self.engine, self.table, self.intake.assumptions, self._columns()
        signs = self.refund_signs()
        signs.check(engine, self.rows, table, notes)
        refund = signs.sql
        if "amount" in table.chosen:
            agreement.check_units(
                engine, self.rows, table, self.is_fraud, columns.get("currency", "CAST(NULL AS VARCHAR)")
            )
            columns["amount"] = "CASE WHEN abs(amount) < 1e15 THEN abs(amount) END"  # neither NaN nor infinite
            if unpriced := engine.count(self.rows, f"{self.is_fraud} AND ({columns['amount']}) IS NULL"):
                notes.append(f"The losses leave out {counted(unpriced, 'fraud')} with no amount.")
        if "outcome" in table.chosen:
            columns["declined"] = meanings.declined(engine, self.rows, table, self.is_fraud, notes)
            if signs.by_outcome != "false":  # a reversal that took place is no declined attempt
                columns["declined"] = f"({columns['declined']} AND NOT {signs.by_outcome})"
        if "status" in table.chosen:
            columns["closed"] = meanings.closed(engine, self.rows, table, notes)
        if refund:
            columns["refund"] = refund
        for title in columns_to_carry(table) if self.reading.every_column else ():
            other, is_text = self.staged.others[title], any(raw.is_text for raw in table.raws)
            columns[other] = typed(engine, self.rows, other) if is_text else other
        engine.define("standard", f"SELECT {select_list(columns)}, file FROM {self.rows}")
        self.rows = "standard"
        if refund:
            self.intake.leave_out(
                "refund", engine.count("standard", "refund"), engine.count("standard", "refund AND fraud")
            )
            engine.define("purchases", without_refunds(engine, "standard"))
            self.rows = "purchases"

    def decide_period(self) -> None:
        engine, intake = self.engine, self.intake
        engine.define("dated", with_day_numbers(self.rows))
        days = engine.query("""
            SELECT day, count(*) AS n, count(CASE WHEN fraud THEN 1 END) AS frauds, count(merchant) AS merchants,
                   min(file) AS first_file, max(file) AS last_file
            FROM dated GROUP BY day ORDER BY day""")
        if self.staged.date_order in (DAY_FIRST, MONTH_FIRST):
            agreement.check_date_order(self.staged, days)
        kept, inside = without_strays(days), "true"
        intake.frauds, intake.without_merchant = int(kept["frauds"].sum()), int((kept["n"] - kept["merchants"]).sum())
        if len(kept) < len(days):
            first, last, stray_frauds = kept["day"][0], kept["day"][-1], int(days["frauds"].sum()) - intake.frauds
            require(
                stray_frauds <= intake.frauds,
                f"{self.table.label}: {stray_frauds:,} of the frauds lie over {STRAY_GAP_DAYS} days from the "
                f"purchases, which run from {to_date(first)} to {to_date(last)}. Check their dates, or export the "
                "months between.",
            )
            intake.leave_out("stray_date", intake.rows - int(kept["n"].sum()), stray_frauds)
            inside = f"day BETWEEN {first} AND {last}"
        require(
            intake.without_merchant < intake.rows or not intake.rows,
            f"{self.table.label}: the merchant column '{intake.columns['merchant']}' is empty. Pass --merchant COLUMN.",
        )
        columns = {name: f'"{name}"' for name in engine.columns("dated") if name != "file"}
        engine.define("loaded", f"SELECT {select_list(columns)} FROM dated WHERE {inside}")
        engine.register("loaded_days", kept.select("day", "n"))

    def _columns(self) -> dict[str, str]:
        """The standard columns that need no interpreting."""
        chosen = self.table.chosen
        columns = {"card": "card", "merchant": "merchant", "timestamp": "happened", "fraud": self.is_fraud}
        if "amount" in chosen and "currency" in chosen:
            columns["currency"] = "upper(trim(CAST(currency AS VARCHAR)))"
        elif "amount_sign" in self.engine.columns(self.rows):
            columns["currency"] = "amount_sign"
        columns |= {sql_name(role): sql_name(role) for role in PASSED_ON if role in chosen}
        return columns | ({"reported_at": self.reported_at} if self.reported_at else {})

    def _drop(self, reason: str, condition: str) -> None:
        if rows := self.engine.count(self.rows, condition):
            self.intake.leave_out(reason, rows, self.engine.count(self.rows, f"({condition}) AND {self.is_fraud}"))
            self.engine.define(f"without_{reason}", f"SELECT * FROM {self.rows} WHERE NOT ({condition})")
            self.rows = f"without_{reason}"
