from .arrays import Array

class Runs:
    def __init__(
        self,
        raw: Array,
        units: Array,
        farthest: float,
        gaps: bool,
        n_components: int,
        single: bool = False,
    ) -> None: ...
    def product(self, table: Array, out: Array, add: bool) -> None: ...
    def transposed_product(self, R: Array, sums: Array) -> None: ...
    def expect(self, table: Array, weights: Array, sums: Array) -> float: ...

def survey(raw: Array, weights: Array, out: Array) -> None: ...
def standardize(
    raw: Array, columns: Array, centre: Array, spread: Array, farthest: float, out: Array
) -> bool: ...
def pack(mean: Array, variance: Array, floor: float, least: float, theta: Array) -> None: ...
def unpack(theta: Array, floor: float, out: Array, terms: Array) -> float: ...
def slopes(
    z: Array,
    seen: Array | None,
    mean: Array,
    inverse_spread: Array,
    scale: Array,
    R: Array,
    out: Array,
) -> None: ...
