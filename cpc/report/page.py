"""One self-contained page from a template. All that it is given is masked and escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cpc.detection import wording
from cpc.report import tables
from cpc.text import counted, printable

Row = dict[str, Any]
_TABLE_ROWS = 200  # keeps a page small at any size of result


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("cpc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value))[:2_000],
    )
    environment.globals |= {
        "wording": wording,
        "tables": tables,
        "counted": counted,
        "most_rows": _TABLE_ROWS,
    }
    return environment


def render(template: str, run: Row, **content: Any) -> str:
    return _templates().get_template(f"{template}.html").render(run=run, **content)
