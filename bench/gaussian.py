"""EM for diagonal Gaussians, beside `GaussianMixture`: the same steps from the same start."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from djcore import Mixture

from . import results, toys
from .objectives import gaussian_log_likelihood
from .race import each_case, interleave
from .report import Table, ratio, spread
from .results import Cases, Row

STEPS = 20
# Rows, columns, components and type.
_CASES = {
    "clusters": (100_000, 32, 16, "float64"),
    "clusters-float32": (100_000, 32, 16, "float32"),
    "clusters-wide": (20_000, 256, 16, "float64"),
    "clusters-small": (2000, 8, 4, "float64"),
}
_TOYS = {"toy": (500, 4, 3, "float64")}


def _measure(X: Any, n_components: int) -> Row:
    start = GaussianMixture(n_components, covariance_type="diag", reg_covar=0, random_state=0)
    start.set_params(max_iter=1).fit(X[:5000])
    steps = {"warm_start": True, "max_iter": STEPS, "tol": 0}
    own_start = Mixture.from_sklearn(start).set_params(alpha=0, **steps)

    def theirs(blas_threads: int | None) -> Any:
        with threadpool_limits(blas_threads):
            return copy.deepcopy(start).set_params(**steps).fit(X)

    jobs = {"ours": lambda: copy.deepcopy(own_start).fit(X)}
    jobs |= {"peer": partial(theirs, None), "serial": partial(theirs, 1)}
    laps = interleave(jobs)
    own, peer = laps["ours"].result, laps["peer"].result
    (source,) = own.sources_
    fits = (
        (own.weights_, source.mean_, source.covariance_),
        (peer.weights_, peer.means_, peer.covariances_),
    )
    return {
        **{name: each.seconds for name, each in laps.items()},
        "steps": [own.n_iter_, peer.n_iter_],
        "likelihoods": [gaussian_log_likelihood(X, *fit) for fit in fits],
    }


def tables(cases: Cases) -> Iterator[Table]:
    rows = []
    for found in cases.values():
        (row,) = found["rows"]
        peer = min(row["peer"], row["serial"], key=lambda times: sorted(times)[len(times) // 2])
        rows.append(
            [
                "{:,} x {}, {} components, {}".format(*row["shape"]),
                " / ".join(map(str, row["steps"])),
                " / ".join(f"{value:.3f}" for value in row["likelihoods"]),
                *map(spread, (row["ours"], peer)),
                ratio(peer, row["ours"]),
            ]
        )
    header = ["Data", "Steps, ours / theirs", "Log-likelihood of a row", "Mixture, s"]
    yield Table("EM for diagonal Gaussians", [*header, "GaussianMixture, s", "Times ours"], rows)


def run() -> None:
    cases = {}
    for case, shape in each_case(_CASES, _TOYS, (_CASES | _TOYS).__getitem__):
        X = toys.clusters(*shape[:3]).astype(shape[3])
        cases[case] = {"rows": [{"shape": shape, **_measure(X, shape[2])}]}
        results.record(case, cases[case]["rows"])
    next(tables(cases)).show()
