"""`livemesh models`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...engines import catalog
from ...engines.backends.requirements import missing_packages, refuse
from ...engines.official.files import FILES, LICENCE
from ...engines.store import ModelStore
from ...scene.errors import LivemeshError
from ...training.jobs.own_weights import PURPOSES, import_own, own_files
from ..tables import print_table


def models(options: Namespace) -> None:
    store = ModelStore.at(options.models)
    if bool(options.paths) != (options.action == "import"):
        raise LivemeshError("`models import` takes one or more paths, and the other actions take none")
    if options.action == "import":
        for line in _imported(store, options.paths, options.overwrite):
            print(line, flush=True)
        return
    if options.action == "fetch":
        for download in catalog.DOWNLOADS:
            store.path(download)
    own = [path.name for path in own_files([store.folder / "own"])]
    print(f"Store: {store.folder}\n")
    print_table(
        ("file", "state", "purpose", "licence"),
        *(
            (file.path.name, "replaced" if file.path.name in own else "installed", file.purpose, file.licence)
            for file in catalog.SHIPPED
        ),
        *(
            (file.name, "fetched" if store.holds(file) else "not fetched", file.purpose, file.licence)
            for file in catalog.DOWNLOADS + catalog.OPTIONAL_DOWNLOADS
        ),
        *(
            (file.original, "imported" if file.path(store).is_file() else "not imported", file.purpose, LICENCE)
            for file in FILES
        ),
        *((f"own/{name}", "imported", PURPOSES[name], "yours") for name in own),
    )


def _imported(store: ModelStore, paths: Sequence[Path], overwrite: bool) -> Iterator[str]:
    own = own_files(paths)
    yield from import_own(store, own, overwrite)
    if others := [path for path in paths if not any(path in (file, file.parent) for file in own)]:
        refuse("importing", missing_packages("camerahmr", "torch", "smplx"))
        from ...engines.official.importer import Importer

        yield from Importer(store, overwrite=overwrite).take(others)
