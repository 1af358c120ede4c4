"""Prints the oldest release of each library that djcore, or an extra under test, allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = project["optional-dependencies"]
requirements = list(project["dependencies"])
for requirement in extras["test"]:
    if own := re.match(r"djcore\[(.*)\]", requirement):
        requirements += [line for extra in own[1].split(",") for line in extras[extra.strip()]]
for requirement in requirements:
    print(requirement.replace(">=", "=="))
