"""Print the lowest versions that pyproject.toml admits, extras included, as requirements for pip."""

import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if ">=" not in requirement:
        sys.exit(f"{requirement} has no lowest version in pyproject.toml")
    print(requirement.replace(">=", "=="))
