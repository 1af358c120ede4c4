NAMES: tuple[str, ...]

def available() -> tuple[str, ...]:
    """The instruction sets that this machine has, narrowest first."""

def current() -> str:
    """The instruction set in use."""

def cap(name: str) -> None:
    """Use the widest instruction set that is available and no wider than `name`."""
