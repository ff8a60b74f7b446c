"""Adds to `stoprule-client` the packages that it shares with the server, from the folders beside this one."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHARED = {"policies": "policies", "v1": "proto", "wire": "proto"}


class SharedPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for package, folder in SHARED.items():
            if not (root / "stoprule" / package).exists():  # A source distribution has them already.
                build_data["force_include"][str(root.parent / folder / "stoprule" / package)] = f"stoprule/{package}"
