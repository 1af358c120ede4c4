from ..sources._family import Regularizer


def choose(scales, targets):
    return [Regularizer(0.01, 0.1, 100.0) for s in scales]
