"""Choices that are made on held-out rows."""

from .folds import make_folds, thinned
from .penalty import search_penalty
from .results import cv_results
from .search import Search
from .space import SEARCHED, UNTUNED, Space
from .thresholds import choose_min_confidence, choose_threshold
from .trials import Trials
from .unlabeled import with_soft_labels
