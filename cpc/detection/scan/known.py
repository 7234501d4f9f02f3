"""Breaches that are already handled: they explain their victims, and raise no alert for those days."""

from collections import defaultdict

import numpy as np
import polars as pl

from cpc.detection.scan.chains import leak_at
from cpc.detection.scan.contest import Contest
from cpc.detection.scan.sites import NONE

Handled = dict[int, list[tuple[int, int]]]  # windows, by site


def explain_known(contest: Contest, known: pl.DataFrame | None) -> tuple[Handled, list[str]]:
    """Each site's handled windows, and a note on each breach that is not in the data."""
    scene, sites, timeline = contest.scene, contest.scene.sites, contest.scene.survey.timeline
    handled: Handled = defaultdict(list)
    if known is None:
        return handled, []
    is_chain = pl.col("kind").eq_missing("group")
    key = pl.when(is_chain).then(pl.col("chain").cast(pl.String)).otherwise(pl.col("merchant").cast(pl.String))
    table = (
        sites.table.with_row_index("site")
        .filter(pl.col("kind") != "terminal")
        .select("site", is_chain=is_chain, key=key)
    )
    known = known.with_columns(is_chain=is_chain, key=key).join(
        table, on=["is_chain", "key"], how="left", maintain_order="left"
    )
    notes = [
        f"The known breach at {key} is not in this data." for key in known.filter(pl.col("site").is_null())["key"][:10]
    ]
    known = known.drop_nulls("site")
    for visitors, (first, last) in zip(
        scene.visitors(known["site"].to_list()), known.select("window_start", "window_end").rows(), strict=True
    ):
        start, end = timeline.ticks_of(first or timeline.date(0), last or timeline.date(timeline.length))
        end = end if last else timeline.length - 1
        if start > end:
            continue
        leak = leak_at(visitors, scene)
        leak.taken = [(end + 2, timeline.length)]
        fit = (
            leak.fit_visits(scene, visitors.visits, (start, end))
            if first and last
            else leak.refined(scene, leak.fit(scene))
        )
        contest.apply(leak.effect(scene, fit))
        contest.leaks_found += 1
        within = np.isin(sites.of_unit["merchant"], leak.shops)
        inside = [sites.of_unit[kind][within] for kind in ("merchant", "terminal") if kind in sites.of_unit]
        for site in {visitors.site, *np.concatenate(inside).tolist()} - {NONE}:
            handled[site].append((start, end))
    return handled, notes
