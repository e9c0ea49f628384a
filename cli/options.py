"""From parsed flags to the objects that they describe."""

from argparse import Namespace
from dataclasses import fields

from ..engines.models import Models
from ..stream.settings import Settings
from .quick_start import start_libraries


def settings_from(options: Namespace) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings) if field.name in options})


def models_from(options: Namespace) -> Models:
    start_libraries()
    return Models(
        options.models, engine=options.engine, backend=options.backend, refine=options.refine, quality=options.quality
    )
