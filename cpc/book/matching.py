"""Which case each of today's leaks belongs to, so that a case keeps its number."""

from dataclasses import dataclass
from datetime import timedelta

from cpc.detection.wording import Row

_NEAR = timedelta(14)  # at one place, windows that are closer than this are one leak whose dates have moved


@dataclass(frozen=True)
class Sighting:
    """A leak as one run saw it."""

    suspect: Row
    victims: frozenset[str]  # cards

    @property
    def group(self) -> tuple[str, str] | None:
        return (self.suspect["group_column"], self.suspect["group"]) if self.suspect["kind"] == "group" else None

    def shares_a_place(self, other: Sighting) -> bool:
        if self.group and self.group == other.group:
            return True
        return not set(self.suspect["merchants"]).isdisjoint(other.suspect["merchants"])

    def shared_victims(self, other: Sighting) -> float:
        """As a share of the smaller set."""
        return len(self.victims & other.victims) / max(min(len(self.victims), len(other.victims)), 1)

    def is_same_breach(self, other: Sighting) -> bool:
        """Two merchants with the same victims are two cases, since a verdict on one is no verdict on the other."""
        has_same_victims = self.shared_victims(other) >= 0.5
        if self.shares_a_place(other):
            return has_same_victims or self._is_near_in_time(other)
        # Which of a group's merchants leaked is often unclear, so its list of them can change entirely.
        return has_same_victims and bool(self.group or other.group)

    def _is_near_in_time(self, other: Sighting) -> bool:
        ours, theirs = self.suspect, other.suspect
        if None in (ours["window_start"], theirs["window_start"]):
            return True
        return max(ours["window_start"], theirs["window_start"]) - min(ours["window_end"], theirs["window_end"]) < _NEAR


def pair_up(cases: dict[int, Sighting], leaks: dict[int, Sighting], live: set[int]) -> dict[int, int]:
    """The rank of each case's leak, by the case's number. Each leak goes to at most one case.

    The same place and victims count first. Where cases turn out to be one breach, the oldest `live` one goes on.
    """
    pairs = []
    for number, case in cases.items():
        for rank, leak in leaks.items():
            if case.is_same_breach(leak):
                shared = case.shared_victims(leak)
                order = (not case.shares_a_place(leak), shared < 0.5, number not in live, number, -shared, rank)
                pairs.append((order, number, rank))
    paired: dict[int, int] = {}
    for _, number, rank in sorted(pairs):
        if number not in paired and rank not in paired.values():
            paired[number] = rank
    return paired
