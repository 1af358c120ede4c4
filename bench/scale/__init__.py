"""Large corpora: against peers, as the rows grow, and on two workers."""

from __future__ import annotations

import importlib

from ..options import options
from . import rivals


def run() -> None:
    # The real corpus is a large download, so it runs only when it is named.
    cases = ["rivals", "doubling", "growth", "cluster", "workers"]
    cases += ["rcv1"] if "rcv1" in options.cases else []
    for case in options.pick(cases, ["rivals"]):
        if case in ("rivals", "rcv1"):
            rivals.run(real=case == "rcv1")
        else:
            # Some need Dask, which may not be installed.
            importlib.import_module(f"{__name__}.{case}").run()
