from typing import Any

import cpc
from cpc.cli.display import run, say, say_notes, table
from cpc.cli.options import AS_OF, CHECKS, INPUT, POLICY, SEED, Input, Json, optional, passes_on
lazy from cpc.api.queueing import Queue
lazy from cpc.detection.wording import suspect_label


@passes_on(
    verdicts=optional("FILE", "Your file of merchant, date and confirmed or cleared."),
    policy=POLICY,
    **CHECKS,
    as_of=AS_OF,
    seed=SEED,
    **INPUT,
)
def command(source: Input, json: Json = False, **options: Any) -> None:
    """List the merchants to check today."""
    run(lambda: cpc.queue(source, **options), _show, json)


def _show(result: Queue) -> None:
    say(result.conclusion, "bold")
    table(
        [">#", "check", "why"],
        [(row["position"], suspect_label(row), row["reason"]) for row in result.checks.to_dicts()],
    )
    say_notes(result.notes)
