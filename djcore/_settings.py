"""Checks on the estimators' arguments."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_count(name: str, value: Any) -> int:
    """The argument `name` as an int, if it is a whole number, 1 or more."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, interval: str, *, auto: bool = False) -> None:
    """`interval` is written as in mathematics: "(0, inf]"."""
    if auto and is_auto(value):
        return
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, Real) and not isinstance(value, bool):
        x = float(value)
        if (
            low < x < high
            or (x == low and interval[0] == "[")
            or (x == high and interval[-1] == "]")
        ):
            return
    choices = f"a number in {interval}" + (' or "auto"' if auto else "")
    raise ValueError(f"{name} must be {choices}; got {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_switch(name: str, value: Any, automatic: bool) -> bool:
    """True or False as given, or `automatic` for "auto"."""
    if not (is_auto(value) or isinstance(value, bool | np.bool_)):
        raise ValueError(f'{name} must be True, False or "auto"; got {value!r}.')
    return automatic if is_auto(value) else bool(value)


def check_rng(random_state: Any) -> np.random.Generator:
    """A generator from any value that `random_state` may have."""
    from sklearn.utils import check_random_state

    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
