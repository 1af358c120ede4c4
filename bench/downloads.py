"""The data sets that scikit-learn can fetch, in the form of the files in DJCORE_DATA."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets as loaders

_SUBJECT = re.compile(r"^Subject:.*", re.MULTILINE)


def _fetch(name: str, loader: Callable[..., Any], /, **settings: Any) -> Any:
    try:
        return loader(**settings)
    except OSError as error:
        raise FileNotFoundError(
            f"{name} is not in DJCORE_DATA, and could not be downloaded ({error})."
        ) from error


def _subject_and_body(message: str) -> str:
    """The other headers give the group away."""
    headers, _, body = message.partition("\n\n")
    subject = _SUBJECT.search(headers)
    return f"{subject[0] if subject else ''}\n\n{body}"


def newsgroups(part: str) -> list[dict[str, str]]:
    found = _fetch("20 Newsgroups", loaders.fetch_20newsgroups, subset=part)
    return [
        {"label": found.target_names[k], "text": _subject_and_body(message)}
        for message, k in zip(found.data, found.target, strict=True)
    ]


def mnist() -> tuple[Any, Any, Any, Any]:
    found = _fetch("MNIST", loaders.fetch_openml, name="mnist_784", version=1, as_frame=False)
    X, y = found.data.astype(np.uint8), found.target.astype(np.uint8)
    return X[:-10_000], y[:-10_000], X[-10_000:], y[-10_000:]
