"""DuckDB's SQL in Spark's dialect: sqlglot's translation, mended where the two would differ."""

import re
from collections.abc import Collection

import sqlglot
from sqlglot import exp

from cpc.errors import require

_REACHES_OUTSIDE = {"reflect", "try_reflect", "java_method", "identifier"}


def for_spark(sql: str, prefix: str, views: Collection[str]) -> str:
    tree = sqlglot.parse_one(sql, read="duckdb")
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in list(tree.find_all(exp.Table)):
        if (name := table.name.lower()) in views and name not in own:
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(name)))
            table.set("this", exp.to_identifier(prefix + name))
    for node in reversed(list(tree.walk())):  # inner nodes first
        if (mended := _mended(node)) is not node:
            node.replace(mended)
    return tree.sql("spark", unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _mended(node: exp.Expression) -> exp.Expression:
    if isinstance(node, exp.Literal) and node.is_number and "." in node.name and "e" not in node.name.lower():
        return exp.Literal.number(node.name + "e0")  # Spark would calculate with six decimals
    if isinstance(node, exp.RegexpReplace) and isinstance(node.args.get("replacement"), exp.Literal):
        groups = re.sub(r"\\(\d)", r"$\1", node.args["replacement"].name.replace("$", r"\$"))
        node.set("replacement", exp.Literal.string(groups))
    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    if name == "epoch_us":
        return exp.Anonymous(this="unix_micros", expressions=[exp.cast(node.expressions[0], "timestamptz")])
    if name == "suffix":
        return exp.Anonymous(this="endswith", expressions=node.expressions)
    return node


def check_confined(sql: str, step: str, readable: set[str]) -> None:
    tree = sqlglot.parse_one(sql, read="duckdb")
    allowed = readable | {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        require(
            not table.db and table.name.lower() in allowed,
            f"{step} reads {table.sql()}, and may read only {', '.join(sorted(readable))}.",
        )
    for function in tree.find_all(exp.Anonymous):
        require(
            function.name.lower() not in _REACHES_OUTSIDE, f"{step} calls {function.name}, which a method may not use."
        )
