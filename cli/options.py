"""From parsed flags to the objects that they describe."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from ..engines.models import Models
from ..stream.settings import Settings
from .quick_start import start_libraries


def settings_from(options: Namespace) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings) if field.name in options})


class ModelChoice(NamedTuple):
    """The flags that choose the networks, in a form that can be sent to another machine."""

    folder: Path | None
    engine: str
    backend: str
    refine: bool
    quality: str

    @classmethod
    def of(cls, options: Namespace) -> "ModelChoice":
        return cls(options.models, options.engine, options.backend, options.refine, options.quality)

    def load(self) -> Models:
        return Models(self.folder, engine=self.engine, backend=self.backend, refine=self.refine, quality=self.quality)


def models_from(options: Namespace) -> Models:
    start_libraries()
    return ModelChoice.of(options).load()
