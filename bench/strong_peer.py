"""A `LinearSVC` on words, word pairs and characters, whose C is chosen by three folds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

GRID = (0.15, 0.5, 1.5)
_MAX_SHORT_WORDS = 60


def features(texts: Sequence[str]) -> Any:
    """Long texts get words alone."""
    if np.mean([len(text.split()) for text in texts]) > _MAX_SHORT_WORDS:
        return TfidfVectorizer(sublinear_tf=True)
    return make_union(
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)),
        TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 5)),
    )


def best_C(texts: Sequence[str], y: Any) -> float:
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(LinearSVC(random_state=0), {"C": GRID}, cv=folds, refit=False, n_jobs=-1)
    return float(search.fit(features(texts).fit_transform(texts), y).best_params_["C"])


def strong_peer(texts: Sequence[str], y: Any) -> Any:
    """The pipeline with its C chosen on these rows, not yet fitted."""
    return make_pipeline(features(texts), LinearSVC(C=best_C(texts, y), random_state=0))
