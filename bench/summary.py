"""One line for each main task, from the other parts' tables: djcore, and its nearest peer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .report import Table, figures, ratio

#: A peer that is at most this many points behind may be the nearest.
SLACK = 1.0
_OURS = ("JointDensity", "LogLinear", "MultiLabel", "djcore", "Predictor", "load, and")


class Task(NamedTuple):
    name: str
    part: str
    #: The start of its table's title.
    title: str
    #: If the table has several corpora, this one. Its first column names them.
    corpus: str = ""
    #: The start of the peers' names.
    peers: str = ""
    score: str = "Accuracy (%)"
    seconds: str = "Seconds"


TASKS = [
    Task("20 Newsgroups, from tf-idf", "training", "20news:"),
    Task("The same in two classes", "training", "20news-halves:"),
    Task("Reuters R8", "training", "r8:"),
    Task("Reuters R52", "training", "r52:"),
    Task("Tweets, 20 emoji", "training", "tweets:"),
    Task("Reddit titles, 2,477 classes", "many", "reddit50"),
    Task("Cooking questions, 736 tags (P@1)", "many", "Several", "cooking", score="P@1 (%)"),
    Task("800,000 synthetic documents", "scale", "Synthetic corpus: against"),
    Task("Logistic regression, 20 Newsgroups", "loglinear", "20news:", peers="scikit-learn"),
    Task("banking77, as a stream of strings", "streams", "Shuffled", "banking77"),
    Task("banking77, first answer of a new process", "serving", "banking77", seconds="First"),
    Task("Adult, a table", "tables", "Adult", seconds="Fit"),
]


class _Result(NamedTuple):
    name: str
    score: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.score:.1f}% in {figures(self.seconds, 2)} s"


def _results(task: Task, table: Table) -> list[_Result]:
    score, seconds = (
        next(k for k, name in enumerate(table.header) if name.startswith(start))
        for start in (task.score, task.seconds)
    )
    return [
        _Result(row[bool(task.corpus)], float(row[score]), float(row[seconds].split()[0]))
        for row in table.rows
        if not task.corpus or row[0] == task.corpus
    ]


def _line(task: Task, table: Table) -> list[str]:
    ours, *others = _results(task, table)
    peers = [p for p in others if p.name.startswith(task.peers) and not p.name.startswith(_OURS)]
    enough = min(ours.score - SLACK, max(peer.score for peer in peers))
    peer = min((p for p in peers if p.score >= enough), key=lambda p: p.seconds)
    return [task.name, str(ours), peer.name, str(peer), ratio([peer.seconds], [ours.seconds])]


def summary(drawn: Mapping[str, Mapping[str, Any]]) -> Table:
    """From each part's tables by title. A task with no table is left out."""
    rows = [
        _line(task, table)
        for task in TASKS
        for title, table in drawn.get(task.part, {}).items()
        if isinstance(table, Table) and title.startswith(task.title)
    ]
    return Table("Summary", ["Task", "djcore", "Nearest peer", "Its result", "Times ours"], rows)
