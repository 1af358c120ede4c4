"""Large corpora: against peers, as the rows grow, and on two workers."""

from __future__ import annotations

from ..options import options
from . import growth, rivals


def run() -> None:
    # The real corpus is a large download, so it runs only when it is named.
    cases = ["rivals", "growth", "cluster", *(["rcv1"] if "rcv1" in options.cases else [])]
    for case in options.pick(cases, ["rivals"]):
        if case == "growth":
            growth.run()
        elif case == "cluster":
            from . import cluster

            cluster.run()
        else:
            rivals.run(real=case == "rcv1")
