"""Files and frames as relations with the user's own column names, before any value is interpreted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cpc.engine.base import Engine, QueryError, identifier, is_spark_frame, literal
from cpc.engine.duck import file_list
from cpc.errors import CpcError, require
from cpc.ingest.delimited import MAX_COLUMNS, SAMPLE_ROWS, SEPARATORS, HeaderScore, Layout, read_as, sniff
from cpc.ingest.files import File, find_files, prepare
from cpc.progress import notice


@dataclass(frozen=True)
class Raw:
    """Files of one layout, or a frame."""

    label: str
    relation: str
    sample: pl.DataFrame
    files: tuple[File, ...] = ()
    rejects: str | None = None  # the table in which DuckDB lists broken rows
    zones: dict[str, str] = field(default_factory=dict)  # by column; the engine would show these times in UTC

    @property
    def is_text(self) -> bool:
        return any(file.kind != "parquet" for file in self.files)


def open_raw(engine: Engine, name: str, source: Any, score: HeaderScore) -> list[Raw]:
    if not isinstance(source, str | Path):
        is_frame = (
            isinstance(source, pl.LazyFrame) or hasattr(source, "__arrow_c_stream__") or hasattr(source, "columns")
        )
        require(
            is_frame, f"The input is a {type(source).__name__}. Give a path, or a polars, pandas, Arrow or Spark frame."
        )
        engine.register(f"{name}_frame", frame := source.collect() if isinstance(source, pl.LazyFrame) else source)
        return [_typed(engine, "the data frame", f"{name}_frame", (), _zones(frame))]
    files = [file for path in find_files(source) for file in prepare(path, engine.scratch())]
    require(bool(files), f"{source} is empty.")
    raws = []
    by_schema: dict[tuple[str, ...], list[File]] = {}
    for file in (file for file in files if file.kind == "parquet"):
        by_schema.setdefault(tuple(_parquet_schema(file)), []).append(file)
    for number, group in enumerate(by_schema.values()):
        engine.register_parquet(relation := f"{name}_parquet_{number}", [file.path for file in group])
        zones = _zones(_parquet_schema(group[0]).to_frame())
        raws.append(_typed(engine, group[0].label, relation, tuple(group), zones))
    if group := [file for file in files if file.kind == "json"]:
        raws.append(_json(engine, f"{name}_json", group))
    by_layout: dict[Layout, list[tuple[File, list[list[str]]]]] = {}
    sheets = [file for file in files if file.kind == "sheet"]
    for file in (file for file in files if file.kind in ("csv", "sheet")):
        layout, rows = sniff(file, score)
        if len(sheets) > 1 and file in sheets and score(layout.header) < 3:
            notice(f"{file.label} has no table of this kind, so it was not read.")
        else:
            by_layout.setdefault(layout, []).append((file, rows))
    for number, (layout, members) in enumerate(by_layout.items()):
        alike, rejects = tuple(file for file, _ in members), f"{name}_rejects_{number}"
        raws.append(Raw(alike[0].label, *read_as(layout, members, rejects), alike, rejects))
    require(bool(raws), f"{source}: no sheet has the columns needed. Name them with --card, --merchant and --time.")
    return raws


def is_typed(source: Any) -> bool:
    """Whether a cluster can read it as it is: a Spark frame, or Parquet with dates that are not text or nanoseconds."""
    if not isinstance(source, str | Path):
        return is_spark_frame(source)
    paths = find_files(source)
    if any(path.suffix != ".parquet" or set("*?[]{}") & set(str(path.absolute())) for path in paths):
        return False
    kinds = _parquet_schema(File(str(paths[0]), paths[0], "parquet")).dtypes()
    return any(kind.is_temporal() for kind in kinds) and not any(
        kind in (pl.Datetime("ns"), pl.UInt64) or getattr(kind, "time_zone", None) for kind in kinds
    )


def check_rows_whole(engine: Engine, raw: Raw) -> None:
    """After a relation was read, refuse it if a row had the wrong shape."""
    if raw.rejects is None:
        return
    broken = engine.query(f"""
        SELECT file_path, line, error_type::VARCHAR AS cause
        FROM {raw.rejects} JOIN {raw.rejects}_scans USING (scan_id, file_id)
        WHERE NOT regexp_matches(csv_line, '^[\\s,;|"\\x1a]*$') ORDER BY ALL LIMIT 1""")
    for path, line, cause in broken.rows():
        label = next((file.label for file in raw.files if file.path.absolute() == Path(path)), raw.label)
        raise CpcError(
            f"{label}, row {line}: the row is broken ({cause.lower()}; the header has {raw.sample.width} columns). "
            "Mend or delete the row, or export the file again."
        )


def locate(raws: Sequence[Raw], value: str) -> str:
    """The file and row where a bad value first stands. Searching for it costs nothing on good input."""
    parts = value.split()
    for file in (file for raw in raws for file in raw.files if file.kind != "parquet"):
        with file.path.open(encoding="utf-8", errors="replace", newline="") as lines:
            for number, line in enumerate(lines, 1):
                if all(part in line for part in parts) and (len(parts) > 1 or value in _cells(line)):
                    return f"{file.label}, row {number}"
    return raws[0].label


def _cells(line: str) -> set[str]:
    return {cell.strip(' \r\n"{}') for mark in (*SEPARATORS, '"', ":") for cell in line.replace(", ", ",").split(mark)}


def _parquet_schema(file: File) -> pl.Schema:
    try:
        return pl.scan_parquet(file.path, glob=False).collect_schema()
    except (pl.exceptions.PolarsError, OSError):
        raise CpcError(f"{file.label} is a truncated or damaged Parquet file. Fetch or export it again.") from None


def _zones(frame: Any) -> dict[str, str]:
    """The time zones of a polars, Arrow or pandas frame's columns."""
    if hasattr(frame, "column_names"):
        kinds = zip(frame.column_names, frame.schema.types, strict=True)
    elif hasattr(frame, "dtypes"):
        kinds = zip(frame.columns, frame.dtypes, strict=True)
    else:
        return {}
    zones = {name: getattr(kind, "tz", None) or getattr(kind, "time_zone", None) for name, kind in kinds}
    return {name: re.sub(r"^(UTC)?(?=[+-])", "GMT", str(zone)) for name, zone in zones.items() if zone}


def _typed(engine: Engine, label: str, relation: str, files: tuple[File, ...], zones: dict[str, str]) -> Raw:
    sample = engine.query(f"SELECT * FROM {relation} LIMIT {SAMPLE_ROWS}", f"Reading {label}")
    require(sample.width <= MAX_COLUMNS, f"{label} has {sample.width:,} columns; the limit is {MAX_COLUMNS:,}.")
    return Raw(label, relation, sample, files, zones=zones)


def _json(engine: Engine, name: str, files: list[File]) -> Raw:
    """One object per transaction, or one per card with its transactions in a list."""
    paths, label = file_list([file.path for file in files]), files[0].label
    try:
        shape = engine.query(
            f"FROM read_json({paths}, union_by_name = true, maximum_depth = 4, sample_size = 500) LIMIT 0"
        ).schema
        lists = {
            key: kind.inner
            for key, kind in shape.items()
            if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct)
        }
        # Everything is read as text: inferred types would round long ids and misread dates.
        types = dict.fromkeys(shape, "VARCHAR")
        columns = "*"
        for key, inner in list(lists.items())[:1]:
            types[key] = f"STRUCT({', '.join(f'{identifier(part.name)} VARCHAR' for part in inner.fields)})[]"
            outer = (
                f"{identifier(other)} AS {identifier('card' if other == 'id' else other)}"
                for other in shape
                if other != key
            )
            columns = ", ".join([*outer, f"unnest({identifier(key)}, recursive := true)"])
        declared = ", ".join(f"{literal(key)}: {literal(kind)}" for key, kind in types.items())
        engine.define(name, f"SELECT {columns} FROM read_json({paths}, columns = {{{declared}}})")
        return _typed(engine, label, name, tuple(files), {})
    except QueryError as error:
        raise unreadable(files, error) from None


def unreadable(files: Sequence[File], error: QueryError) -> CpcError:
    file = next((file for file in files if str(file.path) in error.cause), files[0])
    cause = error.cause.replace(str(file.path.absolute()), file.label).split(" Original Line")[0].split(" Try ")[0]
    return CpcError(f"{file.label} can't be read: {cause.rstrip('.')}. Mend it, or export it again.")
