"""`livemesh serve`, and the server that `livemesh live --view web` shares with it."""

import math
import os
import sys
import threading
import time
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import platformdirs
import segno

from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...stream.settings import Settings
from ...viewers.warm_up import warm_up
from ...viewers.web.access import Access, ice_server
from ...viewers.web.broadcast import Broadcast
from ...viewers.web.limits import Limits
from ...viewers.web.server import Server
from ...viewers.web.takes.review import Review
from ..options import models_from, settings_from


def serve(options: Namespace) -> None:
    settings = settings_from(options)
    models = models_from(options)
    warm_up(models, settings)
    with serving(options, models):
        wait_for_ctrl_c()


def wait_for_ctrl_c() -> None:
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)


@contextmanager
def serving(options: Namespace, shown: Models | Review, broadcast: Broadcast | None = None) -> Iterator[Server]:
    """Serve what some models track, or the review of a saved result."""
    if options.max_sessions < 1:
        raise LivemeshError(f"--max-sessions must be at least 1, not {options.max_sessions}")
    ice_servers = tuple(map(ice_server, options.ice))
    access = Access(host=options.host, port=options.port, certificate=options.cert, ice_servers=ice_servers)
    if isinstance(shown, Review):
        server = Server(None, Settings(), access, Limits(sessions=options.max_sessions), shown, broadcast)
        doing = "Replaying"
    else:
        folder = _takes_folder(options)
        server = Server(shown, settings_from(options), access, _limits(options), folder, broadcast)
        life = "" if access.is_local else f", for {options.keep_hours:g} hours"
        doing = f"Takes are kept in {folder}{life}.\n{shown.engine.name} engine on {shown.backend.name}"
    with closing(server):
        print(f"{doing}. Ctrl-C stops. Open", *server.urls, sep="\n  ")
        if not access.is_local:
            segno.make(server.urls[0], error="l").terminal(compact=True, border=2)
            print("Anyone with this address can connect.")
            if access.certificate is None:
                print("The certificate is self-signed, so each browser will ask once whether to go on.")
        sys.stdout.flush()
        has_screen = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if options.open and access.is_local and has_screen and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=server.urls, daemon=True).start()
        yield server


def _takes_folder(options: Namespace) -> Path:
    """By default it is not among the user's videos or documents, which are often copied to a cloud."""
    folder: Path = options.takes or platformdirs.user_data_path("livemesh", appauthor=False) / "takes"
    if folder.exists() and not folder.is_dir():
        raise LivemeshError(f"--takes must be a folder, and {folder} is a file")
    return folder.resolve()


def _limits(options: Namespace) -> Limits:
    if not (0 < options.keep_hours < math.inf and 0 < options.keep_gb < math.inf):
        raise LivemeshError("--keep-hours and --keep-gb must be numbers above 0")
    keep_s = 3600 * options.keep_hours
    return Limits(sessions=options.max_sessions, keep_s=keep_s, kept_bytes=round(options.keep_gb * 1024**3))
