"""The parts of one input must spell ids alike, order dates alike and give amounts in one unit.

A part is a file, a sheet, or the rows under a repeated header.
"""

from collections.abc import Callable
from datetime import date

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import CpcError, require
from cpc.ingest.columns.staging import Staged
from cpc.ingest.columns.table import Table
from cpc.ingest.period import full_days
from cpc.ingest.values.dates import MONTH_FIRST
from cpc.ingest.values.ids import bare
from cpc.tables import DAY_MICROSECONDS, day_number, to_date

_SAMPLE_ROWS = 200_000
_LEAST_SHARED = 20  # ids that two parts must be expected to share, for sharing none to be a sign
_MONTHS = 12
_LEAST_AMOUNTS = 20  # of a part, for their size to tell anything
_CENTS_RATIO = 30  # cents are 100 times as large. Cash withdrawals are about 5 times as large as purchases.


def check_spellings(engine: Engine, staged: Staged, rows: int) -> None:
    table, headers = staged.table, "headers" if "headers" in engine.columns(staged.rows) else "0"
    id_columns = [table.raws[0].sample[name] for role in ("card", "merchant") for name in table.choices[0][role]]
    are_numbers = len(table.raws) == 1 and all(ids.dtype.is_integer() for ids in id_columns)  # spelled only one way
    if are_numbers or (len(table.files) == 1 and headers == "0"):
        return
    sample = engine.query(f"""
        SELECT CAST(card AS VARCHAR) AS card, CAST(merchant AS VARCHAR) AS merchant, file,
               CAST(file + {headers} AS BIGINT) AS part, epoch_us(happened) // {DAY_MICROSECONDS} AS day
        FROM {staged.rows}
        WHERE NOT is_header AND abs(hash(card, merchant, happened) % {rows // _SAMPLE_ROWS + 1}) = 0""")
    files = dict(sample.select("part", "file").unique().sort("part", descending=True).rows())

    def label(part: int) -> str:
        is_first = part == min(other for other, file in files.items() if file == files[part])
        return staged.table.files[files[part]] + ("" if is_first else " (below a repeated header)")

    for role in ("card", "merchant"):
        ids = sample.select("part", "day", id=role).drop_nulls().unique()
        _check_variants(ids, role, label)
        is_renamed = len({tuple(choice[role]) for choice in staged.table.choices}) > 1
        _check_shared(ids, role, is_renamed, label)


def _check_variants(ids: pl.DataFrame, role: str, label: Callable[[int], str]) -> None:
    """Refuse ids that differ between parts only in leading zeros, or many that differ only in case or punctuation."""
    ids = ids.select("part", "id").unique().with_columns(bare=bare("id"))
    # A part that holds two such spellings shows that they are two ids.
    is_variant = (pl.col("id").n_unique() > 1) & (pl.col("part").n_unique() == pl.len())
    ids = ids.with_columns(is_variant=is_variant.over("bare"))
    is_number = pl.col("id").str.contains(r"^\d+$").all().over("bare")
    variants = ids.filter("is_variant", is_number | (pl.col("is_variant").mean().over("part") > 0.3))
    if len(variants):
        spellings = ids.filter(bare=variants["bare"].min()).sort("part").unique("id", keep="first", maintain_order=True)
        (part, one), (other_part, other) = spellings.select("part", "id").head(2).rows()
        raise CpcError(
            f"The {role} '{one}' in {label(part)} is spelled '{other}' in {label(other_part)}. Export both alike; a "
            "spreadsheet drops leading zeros unless the column is text."
        )


def _check_shared(ids: pl.DataFrame, role: str, is_renamed: bool, label: Callable[[int], str]) -> None:
    """Parts that cover different days must have ids in common, if ids recur. Parts cut by card or place need not."""
    ids = ids.with_columns(group="part")
    while True:  # group the parts that share ids, directly or through others, under their lowest number
        group = ids.select(pl.col("group").min().over("id")).select(pl.col("group").min().over(ids["part"]))["group"]
        if group.equals(ids["group"]):
            break
        ids = ids.with_columns(group)
    main, *others = sorted(ids.partition_by("group"), key=lambda rows: (-len(rows), rows["group"][0])) or [ids]
    repeats = main.group_by("id").len()["len"].cast(pl.Float64)
    for other in others:
        # With one spelling, two rows would share an id as often between the groups as within the main one, which is
        # sum(n (n - 1)) / N^2 of pairs. There are N * len(other) pairs between them.
        expected = (repeats * (repeats - 1)).sum() * len(other) / len(main)
        is_apart = other["day"].is_in(main["day"].implode()).sum() < len(other) / 2
        (part, one), (other_part, example) = (
            rows.select("part", "id").sort("part", "id").row(0) for rows in (main, other)
        )
        require(
            min(expected, len(other)) < _LEAST_SHARED or not (is_apart or is_renamed),
            f"{label(part)} and {label(other_part)} have no {role} in common, so they name them differently "
            f"('{one}' and '{example}'). Export both alike, or name a column that both have with --{role} COLUMN.",
        )


def check_units(engine: Engine, rows: str, table: Table, is_fraud: str, currency: str) -> None:
    """Refuse a part whose amounts are in cents: all whole, and about a hundred times those of another part."""
    headers = "headers" if "headers" in engine.columns(rows) else "0"
    if len(table.files) == 1 and headers == "0":
        return
    parts = engine.query(f"""
        SELECT min(file) AS file, {currency} AS currency, exp(avg(ln(abs(amount)))) AS usual,
               bool_and(amount = floor(amount)) AS is_whole
        FROM {rows} WHERE NOT {is_fraud} AND amount <> 0 AND abs(amount) < 1e15
        GROUP BY file + {headers}, 2 HAVING count(*) >= {_LEAST_AMOUNTS} ORDER BY usual, 1""")
    # Parts whose currencies are known to differ can't be compared.
    is_one_currency = parts["currency"].drop_nulls().n_unique() <= 1
    for alike in [parts] if is_one_currency else parts.partition_by("currency"):
        for small in alike.head(1).to_dicts():
            in_cents = alike.filter("is_whole", pl.col("usual") > _CENTS_RATIO * small["usual"])
            for large in in_cents.head(1).to_dicts():
                raise CpcError(
                    f"Amounts in {table.files[large['file']]} seem to be in cents: a usual one is "
                    f"{large['usual']:,.0f}, against {small['usual']:,.2f} in {table.files[small['file']]}. Export all "
                    "amounts in one unit, or pass --amount none to go without losses."
                )


def check_date_order(staged: Staged, days: pl.DataFrame) -> None:
    """Refuse dates that lie where they do only because they were read in the wrong order.

    `days` has each day's rows `n`, and the `first_file` and `last_file` that hold it.
    """
    is_stated = staged.table.options.date_format is not None
    dates = days.with_columns(date=pl.col("day").cast(pl.Date))
    require(
        is_stated or not _seem_year_first(dates["date"], staged.date_order),
        f"{staged.table.label}: the dates seem to have the year first, in two digits. Pass --date-format year-first.",
    )
    sure = dates.filter(pl.col("date").dt.day() > _MONTHS)  # these can be read in only one order
    if sure.is_empty():
        return
    present, in_several_files = set(days["day"]), pl.col("first_file") != pl.col("last_file")
    files_are_cut_by_date = not is_stated and len(days.filter(in_several_files)) < len(days) / 4
    unsure = full_days(dates).filter(pl.col("date").dt.day() <= _MONTHS).with_columns(in_several_files=in_several_files)
    for row in unsure.to_dicts():
        swapped = day_number(date(row["date"].year, row["date"].day, row["date"].month))
        is_near, swapped_is_near = ((sure["day"] - day).abs().sort()[0] <= _MONTHS for day in (row["day"], swapped))
        fills_a_gap = row["in_several_files"] and files_are_cut_by_date and {swapped - 1, swapped + 1} <= present
        fits_better_swapped = swapped not in present and swapped_is_near and (fills_a_gap or not is_near)
        require(
            not fits_better_swapped,
            f"{staged.table.files[sure['first_file'][0]]} writes dates {staged.date_order}, but some in "
            f"{staged.table.files[row['last_file']]} seem to be the other way round: {row['date']} fits the other rows "
            f"better as {to_date(swapped)}. A spreadsheet may have swapped them. Export all dates as YYYY-MM-DD.",
        )


def _seem_year_first(dates: pl.Series, order: str | None) -> bool:
    """26-03-13 also reads as 26 March 2013. Read so, an export has many years, and few values in its first field."""
    years, months, days = (part.n_unique() for part in (dates.dt.year(), dates.dt.month(), dates.dt.day()))
    fewest = min(days, months) if order == MONTH_FIRST else days
    return years >= 6 and fewest <= 3
