"""Thousands of classes, and several labels a row: beside peers, and as the data grows."""

from __future__ import annotations

from ..options import options
from . import growth, races, reddit


def run() -> None:
    for case in options.pick(["reddit50", "labels", "reddit", "growth"], []):
        {
            "reddit50": races.classes,
            "labels": races.labels,
            "reddit": reddit.run,
            "growth": growth.run,
        }[case]()
