"""Copies all but the package's source to a folder, so that tests there use the installed one."""

import shutil
import sys
from pathlib import Path

root, target = Path(__file__).resolve().parents[1], Path(sys.argv[1])
for folder in ("tests", "bench", "docs", "examples"):
    shutil.copytree(root / folder, target / folder, ignore=shutil.ignore_patterns("__pycache__"))
for file in ("pyproject.toml", "README.md", "LICENSE"):
    shutil.copy(root / file, target)
