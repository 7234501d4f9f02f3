"""A leak at a group or a linked shop, and another at one of its own merchants at the same time, are reported as one.

The search can accept both: the shop may have been found before its group was weighed, or it may be hit harder than
the one intensity of the group's leak allows.
"""

import numpy as np

from cpc.detection.scan.causes.group_leak import GroupLeak
from cpc.detection.scan.model.hazards import Fit
from cpc.detection.scan.search.refinement import refined
from cpc.detection.scan.search.selection import Selection

_GAP = 3  # ticks between two windows that still count as the same time, as where a shop changes its id
_KEPT_EVIDENCE = 0.85  # of the two leaks' log odds; uneven intensities cost less, and another kind of fraud costs more


def merge_nested_leaks(selection: Selection) -> None:
    """Fit each accepted group afresh in place of the leaks inside it, where it explains nearly as much."""
    for group in selection.model.accepted:
        if group.cause.kind != "leak" or not isinstance(group.cause, GroupLeak):
            continue
        if group not in selection.model.accepted:  # it was inside an earlier one
            continue
        for other in [fit for fit in selection.model.accepted if fit is not group]:
            if _is_inside(other, group):
                group = _merged(group, other, selection) or group


def _is_inside(other: Fit, group: Fit) -> bool:
    assert isinstance(group.cause, GroupLeak)
    is_same_time = other.start <= group.end + _GAP and group.start <= other.end + _GAP
    return other.cause.kind == "leak" and is_same_time and bool(np.isin(other.shops, group.cause.visits.shops).all())


def _merged(group: Fit, other: Fit, selection: Selection) -> Fit | None:
    """The fit that has taken the place of both, if one has."""
    neither = selection.without([group, other])
    together = neither.fit(group.cause)
    apart = neither.fit(other.cause).log_odds + selection.without([group]).fit(group.cause).log_odds
    if other.shops[0] not in together.shops or together.log_odds < max(_KEPT_EVIDENCE * apart, 0):
        return None
    together = refined(together, neither)
    selection.model = neither
    selection.accept(together)
    selection.margins.pop(group.cause, None)  # it was measured without the other's victims
    selection.enter([group.cause, other.cause])
    return together
