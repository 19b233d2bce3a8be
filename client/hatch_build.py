"""Adds the packages from outside this folder to the sdist and the wheel of hintfarm-client."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SiblingPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for folder in ("cli", "core", "runtime"):
            package = f"hintfarm_{folder}"
            in_sdist, in_checkout = Path(self.root, package), Path(self.root, "..", folder, package)
            build_data["force_include"][str(in_sdist if in_sdist.is_dir() else in_checkout)] = package
