"""Files and frames as relations with the user's own column names, before any value is interpreted."""

import base64
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
lazy import nanoarrow

from cpc.engine.base import Engine, QueryError, identifier, is_spark_frame, literal, literals, select_list
from cpc.engine.duck import file_list
from cpc.errors import CpcError, require
from cpc.ingest.sources.delimited import MAX_COLUMNS, SAMPLE_ROWS, SEPARATORS, HeaderScore, Layout, read_as, sniff
from cpc.ingest.sources.files import File, prepare
from cpc.ingest.sources.finding import FoundFiles, find_files

_LEAST_SAMPLE_ROWS = 50  # of each file
_LEAST_ROLES = 3  # in a sheet's header, for it to be a table of the kind wanted


@dataclass(frozen=True)
class Raw:
    """Files of one layout, or a frame. Beside their columns, the relation has `file_index`: a place in `files`."""

    label: str
    relation: str
    sample: pl.DataFrame
    files: tuple[File, ...] = ()
    rejects: str | None = None  # the table in which DuckDB lists broken rows
    zones: dict[str, str] = field(default_factory=dict)  # by column; the engine would show these times in UTC
    folder_columns: tuple[str, ...] = ()  # from folders named key=value
    on_spark: bool = False

    @property
    def is_text(self) -> bool:
        return any(file.kind != "parquet" for file in self.files)


def open_raw(
    engine: Engine, name: str, source: Any, score: HeaderScore, notes: list[str], others: Collection[Path] = ()
) -> list[Raw]:
    """A Spark frame is opened in the engine, and all else in its `reader`."""
    if not isinstance(source, str | Path | FoundFiles):
        return [_frame(engine if is_spark_frame(source) else engine.reader, name, source)]
    engine = engine.reader
    paths = source.paths if isinstance(source, FoundFiles) else find_files(source, notes, others)
    files = [file for path in paths for file in prepare(path, engine.scratch(), notes)]
    require(bool(files), f"{source} is empty.")
    raws = _parquet(engine, name, [file for file in files if file.kind == "parquet"])
    if group := [file for file in files if file.kind == "json"]:
        raws.append(_json(engine, f"{name}_json", group))
    raws += _delimited(engine, name, [file for file in files if file.kind in ("csv", "sheet")], score, notes)
    require(bool(raws), f"{source}: no sheet has the columns needed. Name them with --card, --merchant and --time.")
    return [_with_folder_columns(engine, raw) for raw in raws]


def _frame(engine: Engine, name: str, source: Any) -> Raw:
    frame: Any = source.collect() if isinstance(source, pl.LazyFrame) else source
    require(
        hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "columns"),
        f"The input is a {type(source).__name__}. Give a path, or a polars, pandas, Arrow or Spark frame.",
    )
    engine.register(f"{name}_rows", frame)
    columns = {column: identifier(column) for column in engine.columns(f"{name}_rows")}
    engine.define(f"{name}_frame", f"SELECT {select_list(columns | {'file_index': '0'})} FROM {name}_rows")
    kinds = frame.schema.types if hasattr(frame, "column_names") else getattr(frame, "dtypes", [])
    zones = [getattr(kind, "tz", None) or getattr(kind, "time_zone", None) for kind in kinds]
    raw = _typed(engine, "the data frame", f"{name}_frame", ())
    by_column = dict(zip(columns, zones, strict=False))
    return replace(raw, zones=_zone_names(by_column), on_spark=is_spark_frame(frame))


def _parquet(engine: Engine, name: str, files: list[File]) -> list[Raw]:
    by_schema: dict[tuple[Any, ...], list[File]] = {}
    for file in files:
        try:
            schema = engine.query(
                f"SELECT name, type, converted_type, logical_type FROM parquet_schema({file_list([file.path])})"
            )
            zones = _zone_names(_parquet_zones(file)) if "isAdjustedToUTC=1" in str(schema.rows()) else {}
        except QueryError:
            raise CpcError(f"{file.label} is a truncated or damaged Parquet file. Fetch or export it again.") from None
        by_schema.setdefault((tuple(schema.rows()), tuple(zones.items())), []).append(file)
    raws = []
    for number, ((_, zoned), group) in enumerate(by_schema.items()):
        engine.register_parquet(relation := f"{name}_parquet_{number}", [file.path for file in group])
        raws.append(replace(_typed(engine, group[0].label, relation, tuple(group)), zones=dict(zoned)))
    return raws


def _parquet_zones(file: File) -> dict[str, str | None]:
    """Parquet itself holds only UTC. Writers keep each column's zone in an Arrow schema beside it."""
    with file.path.open("rb") as content:
        stored = pl.read_parquet_metadata(content).get("ARROW:schema")
    fields = nanoarrow.ArrayStream.from_readable(base64.b64decode(stored)).schema.fields if stored else []
    return {column.name: column.timezone for column in fields}


def _zone_names(zones: dict[str, Any]) -> dict[str, str]:
    """The zones other than UTC, as DuckDB names them."""
    named = {name: re.sub(r"^(UTC)?(?=[+-])", "GMT", str(zone)) for name, zone in zones.items() if zone}
    return {name: zone for name, zone in named.items() if zone not in ("UTC", "Etc/UTC")}


def _typed(engine: Engine, label: str, relation: str, files: tuple[File, ...]) -> Raw:
    sample = engine.sample(relation, SAMPLE_ROWS, f"Reading {label}").drop("file_index")
    require(sample.width <= MAX_COLUMNS, f"{label} has {sample.width:,} columns; the limit is {MAX_COLUMNS:,}.")
    return Raw(label, relation, sample, files)


def _json(engine: Engine, name: str, files: list[File]) -> Raw:
    """One object per transaction, or one per card with its transactions in a list."""
    paths = f"{file_list([file.path for file in files])}, hive_partitioning = false"
    try:
        # All rows are searched for keys, since an exporter may leave out those whose value is null.
        shape = engine.query(
            f"FROM read_json({paths}, union_by_name = true, maximum_depth = 4, sample_size = -1, "
            "map_inference_threshold = -1, field_appearance_threshold = 0) LIMIT 0"
        ).schema
        # Everything is read as text: inferred types would round long ids and misread dates.
        types, columns = dict.fromkeys(shape, "VARCHAR"), "*"
        for key, kind in shape.items():
            if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
                types[key] = f"STRUCT({', '.join(f'{identifier(part.name)} VARCHAR' for part in kind.inner.fields)})[]"
                outer = {other: "card" if other == "id" else other for other in shape if other != key}
                columns = "".join(f"{identifier(other)} AS {identifier(new)}, " for other, new in outer.items())
                columns += f"unnest({identifier(key)}, recursive := true)"
                break
        declared = ", ".join(f"{literal(key)}: {literal(kind)}" for key, kind in types.items())
        engine.define(name, f"SELECT {columns}, file_index FROM read_json({paths}, columns = {{{declared}}})")
        return _typed(engine, files[0].label, name, tuple(files))
    except QueryError as error:
        raise unreadable(files, error) from None


def _delimited(engine: Engine, name: str, files: list[File], score: HeaderScore, notes: list[str]) -> list[Raw]:
    by_layout: dict[Layout, list[tuple[File, list[list[str]]]]] = {}
    for file in files:
        tables = [layout for layout in list(by_layout)[-1:] if score(layout.header) >= _LEAST_ROLES]
        layout, rows = sniff(file, score, tables, max(_LEAST_SAMPLE_ROWS, SAMPLE_ROWS // len(files)))
        by_layout.setdefault(layout, []).append((file, rows))
    other_layouts = [
        layout
        for layout, members in by_layout.items()
        if score(layout.header) < _LEAST_ROLES and all(file.kind == "sheet" for file, _ in members)
    ]
    if other_layouts and len(other_layouts) == len(by_layout):  # a short list names few roles: the likeliest is tried
        other_layouts.remove(max(other_layouts, key=lambda layout: score(layout.header)))
    other_sheets = {file: layout for layout in other_layouts for file, _ in by_layout.pop(layout)}
    for file, layout in other_sheets.items():
        for table, members in by_layout.items():
            require(
                len(layout.header) != len(table.header),
                f"{file.label} has as many columns as {members[0][0].label}, but not its header. Copy the header to "
                "it, or hide the sheet.",
            )
        notes.append(f"{file.label} has no table of this kind, so it was not read.")
    raws = []
    for number, (layout, members) in enumerate(by_layout.items()):
        alike, rejects = tuple(file for file, _ in members), f"{name}_rejects_{number}"
        sql, sample = read_as(layout, members, rejects)
        engine.define(relation := f"{name}_text_{number}", sql)
        raws.append(Raw(alike[0].label, relation, sample, alike, rejects))
    return raws


def _with_folder_columns(engine: Engine, raw: Raw) -> Raw:
    """A folder named key=value gives a column of text, unless the files have one of that name."""
    values = [
        {key: unquote(value) for key, _, value in (part.partition("=") for part in file.folders) if value}
        for file in raw.files
    ]
    own = {name.lower() for name in raw.sample.columns}
    keys = [key for key in values[0] if key and key.lower() not in own and all(key in found for found in values)]
    if not keys:
        return raw
    added = ", ".join(
        f"nullif([{literals(found[key] for found in values)}][CAST(file_index AS INTEGER) + 1], "
        f"'__HIVE_DEFAULT_PARTITION__') AS {identifier(key)}"
        for key in keys
    )
    turns = [values[row % len(values)] for row in range(len(raw.sample))]
    sample = raw.sample.with_columns(pl.Series(key, [found[key] for found in turns], pl.String) for key in keys)
    engine.define(relation := f"{raw.relation}_in_folders", f"SELECT *, {added} FROM {raw.relation}")
    return replace(raw, relation=relation, sample=sample, folder_columns=tuple(keys))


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


def unreadable(files: Sequence[File], error: QueryError) -> CpcError:
    file = next((file for file in files if str(file.path) in error.cause), files[0])
    cause = error.cause.replace(str(file.path.absolute()), file.label).split(" Original Line")[0].split(" Try ")[0]
    return CpcError(f"{file.label} can't be read: {cause.rstrip('.')}. Mend it, or export it again.")
