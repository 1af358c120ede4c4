from ..sources._family import Regularizer
def choose(scales,targets): return [Regularizer(.01,.1,100.) for s in scales]
