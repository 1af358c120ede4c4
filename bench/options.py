"""What the command line asked for. Every part reads the one `options`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Options:
    #: Small synthetic data, to exercise the code. The times mean nothing.
    quick: bool = False
    repeats: int = 5
    memory: bool = True
    #: Off unless the command line runs, so that importing `datasets` never uses the network.
    download: bool = False
    cases: tuple[str, ...] = ()

    def pick(self, cases: Iterable[str], quick: Iterable[str]) -> list[str]:
        """Those of a part's cases that are to run."""
        offered = list(quick if self.quick else cases)
        picked = [case for case in offered if not self.cases or case in self.cases]
        if not picked:
            print(f"\nNo case was picked. This part has: {', '.join(offered)}.", flush=True)
        return picked


options = Options()
