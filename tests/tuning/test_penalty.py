"""The line search over C."""

from math import inf, log10

import pytest

from djcore._tuning import search_penalty


@pytest.mark.parametrize(
    ("best", "tried"), [(1, [1, 10, 0.1]), (10, [1, 10, 100, 0.1]), (0.1, [1, 10, 0.1, 0.01])]
)
def test_each_direction_stops_once_the_score_does_not_improve(best, tried):
    scores = search_penalty(lambda C: -abs(log10(C / best)), 1.0, inf)
    assert list(scores) == tried and max(scores, key=scores.get) == best


def test_with_no_time_only_the_given_penalty_is_scored():
    assert search_penalty(lambda C: C, 3.0, -inf) == {3.0: 3.0}
