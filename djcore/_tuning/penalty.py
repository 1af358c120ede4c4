"""A line search over C, for estimators whose only tuned setting is the penalty."""

import time
from collections.abc import Callable

_LARGER = 1.0, 10.0, 100.0, 1000.0
_SMALLER = 0.1, 0.01, 0.001


def search_penalty(
    score: Callable[[float], float], C: float, deadline: float
) -> dict[float, float]:
    """The score of each C that was tried, in the order tried. `score(C)` fits and scores.

    The given C is always tried. Then C rises, and then falls, by powers of ten while the score
    improves. A trial needs time for three fits before `deadline`, a `time.perf_counter` value.
    """
    start = time.perf_counter()
    scores = {C: score(C)}
    slowest = time.perf_counter() - start
    for path in (_LARGER, _SMALLER):
        for candidate in path:
            start = time.perf_counter()
            if candidate in scores or start + 3 * slowest >= deadline:
                continue
            best = max(scores.values())
            scores[candidate] = score(candidate)
            slowest = max(slowest, time.perf_counter() - start)
            if scores[candidate] <= best:
                break
    return scores
