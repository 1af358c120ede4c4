"""Sources: each models some columns of the data with one family of densities."""

from ._bernoulli import Bernoulli
from ._multinomial import Multinomial
from ._source import Source

__all__ = ["Bernoulli", "Multinomial", "Source"]
