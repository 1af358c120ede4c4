"""Losses, as functions of the rows' scores."""

from .base import DualLoss, Loss, LossSums
from .logistic import HessianFactor, LogisticLoss
from .softmax import SoftmaxLoss
