"""Matches the names of columns, and knows the usual ones."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable

from .._errors import listed, quoted
from ..text import TEXT_COLUMN_NAMES
from ._chunks import FileState

#: The first of these that a file has is its label.
LABELS = ("label", "labels", "class", "classlabel", "classname", "target", "y")
#: These are the label only if the last column is no better: they often name a feature.
LIKELY_LABELS = ("sentiment", "outcome", "category", "topic", "intent", "species", "diagnosis")
#: Names for several labels. Except for the first, they often name a feature.
LABEL_LISTS = ("labels", "tags", "classes", "targets", "categories", "topics", "genres", "intents")
SEQUENCES = ("sequence", "seq")
SPLITS = ("split", "subset", "partition", "set")
COMMON_NAMES = frozenset((*LABELS, *LIKELY_LABELS, *TEXT_COLUMN_NAMES, *SEQUENCES, "id")) - {"y"}


@functools.lru_cache(1 << 16)
def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def fold(name: str) -> str:
    """What `Hours per week` and `hours_per_week` have in common."""
    return _fold(name) if len(name) < 200 else name


class ColumnNames:
    """A file's columns, to be found as written or else in any case and spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._folded = {fold(name): name for name in reversed(self._exact)}

    def find(self, wanted: str | None) -> str | None:
        """The file's own spelling of a name, or None."""
        if wanted is None or wanted in self._exact:
            return wanted
        return self._folded.get(fold(wanted))

    def first(self, wanted: Iterable[str], taken: Collection[str | None] = ()) -> str | None:
        """The first of the wanted columns that exists and is not taken."""
        found = (self.find(name) for name in wanted)
        return next((name for name in found if name is not None and name not in taken), None)

    def find_all(self, wanted: Iterable[str]) -> dict[str, str]:
        """The file's spelling of each wanted column that exists, with the wanted spelling."""
        return {found: name for name in wanted if (found := self.find(name)) is not None}

    def find_labels(self, file: FileState, required: bool = True) -> list[str]:
        """The columns that `--label` names: singly, as `a,b`, as `a..z`, or as a JSON object."""
        names, found = list(self._exact), []
        for given in file.options.label_names:
            parts = [given] if self.find(given) else [part.strip() for part in given.split(",")]
            for part in filter(None, parts):
                ends = [self.find_flagged(end) for end in part.split("..")]
                if name := self.find_flagged(part):
                    found.append(name)
                elif len(ends) == 2 and ends[0] and ends[1]:
                    first, last = sorted((names.index(ends[0]), names.index(ends[1])))
                    found += names[first : last + 1]
                elif keys := [name for name in names if name.startswith(part + ".")]:
                    found += keys
                elif required:
                    self.require(part, "--label", file)
        return list(dict.fromkeys(found))

    def find_flagged(self, wanted: str) -> str | None:
        """A flag may also give a column's position, from 1."""
        found, names = self.find(wanted), list(self._exact)
        if found is None and re.fullmatch(r"[1-9]\d{0,8}", wanted) and int(wanted) <= len(names):
            return names[int(wanted) - 1]
        return found

    def require(self, wanted: str, flag: str, file: FileState) -> str:
        """As `find_flagged`, but the column must exist."""
        if (found := self.find_flagged(wanted)) is None:
            names = listed(self._exact)
            raise file.error(f"{flag} names {quoted(wanted)}, but the columns are {names}.")
        return found
