"""Stored pickles name this module, so it stays where it is."""

import numpy as np
from sklearn.base import BaseEstimator


class OwnDensity(BaseEstimator):
    """A user's model: unit Gaussians with a fitted mean."""

    def fit(self, X):
        self.mean_ = np.mean(X, axis=0)
        return self

    def score_gradients(self, X):
        return np.asarray(X) - self.mean_
