"""The experiments of Salojärvi, Puolamäki and Kaski (2005). Pictures go to docs/images."""

from . import figure1, figure3, table1


def run() -> None:
    table1.run()
    figure1.run()
    figure3.run()
