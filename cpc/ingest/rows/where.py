"""A user's condition on a table's rows."""

from cpc.engine.base import Engine, QueryError, select_list
from cpc.engine.duck import check_one_select
from cpc.errors import CpcError
from cpc.ingest.columns.staging import Staged
from cpc.ingest.columns.vocabulary import sql_name

_TYPES = {"BOOLEAN": "(?i)true|false", "BIGINT": r"0|-?[1-9]\d{0,13}", "DOUBLE": r"-?(0|[1-9]\d{0,13})(\.\d+)?"}


def define_filtered(
    engine: Engine, name: str, rows: str, staged: Staged, standard: dict[str, str], condition: str, option: str
) -> int:
    """Define `name` and count it. The condition sees the `standard` columns, and the file's own by their names."""
    check_one_select(f"SELECT 1 WHERE ({condition}\n)", option)
    parsed = {
        names[0]: sql_name(role)
        for role, names in staged.table.chosen.items()
        if role in ("amount", "time", "reported_at") and len(names) == 1
    }
    visible = dict(standard)
    for title, other in staged.others.items():
        if title.lower() not in ("card", "merchant", "fraud") or title.lower() not in visible:
            visible[title.lower()] = parsed.get(title) or typed(engine, rows, other)
    stored = engine.columns(rows)
    both = select_list({f"stored_{column}": column for column in stored} | visible)
    restored = select_list({column: f"stored_{column}" for column in stored})
    try:
        engine.define(name, f"SELECT {restored} FROM (SELECT {both} FROM {rows}) w WHERE ({condition}\n)")
        return engine.count(name)
    except QueryError as error:
        titles = ", ".join(staged.table.raws[0].sample.columns)
        cause = error.cause.split(" Candidate")[0]
        raise CpcError(f'{option} "{condition}" failed: {cause} The columns: {titles}.') from None


def typed(engine: Engine, rows: str, column: str) -> str:
    """A column of text compares as a truth value or a number if that is what all of it holds."""
    if engine.query(f"SELECT typeof(min({column})) FROM {rows} WHERE false").item() != "VARCHAR":
        return column
    for kind, pattern in _TYPES.items():
        if engine.query(f"SELECT bool_and(regexp_full_match(trim({column}), '{pattern}')) FROM {rows}").item():
            return f"CAST(trim({column}) AS {kind})"
    return f"trim({column})"
