"""`livemesh serve`, and the server that `livemesh live --view web` shares with it."""

import os
import sys
import threading
import time
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import segno

from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...viewers.warm_up import warm_up
from ...viewers.web.access import Access, ice_server
from ...viewers.web.broadcast import Broadcast
from ...viewers.web.limits import Limits
from ...viewers.web.server import Server
from ..options import models_from, settings_from


def serve(options: Namespace) -> None:
    settings = settings_from(options)
    models = models_from(options)
    warm_up(models, settings)
    with serving(options, models), suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)


@contextmanager
def serving(options: Namespace, models: Models | None, broadcast: Broadcast | None = None) -> Iterator[Server]:
    """A replay needs no `models`."""
    if options.max_sessions < 1:
        raise LivemeshError(f"--max-sessions must be at least 1, not {options.max_sessions}")
    ice_servers = tuple(map(ice_server, options.ice))
    access = Access(host=options.host, port=options.port, certificate=options.cert, ice_servers=ice_servers)
    limits = Limits(sessions=options.max_sessions)
    with closing(Server(models, settings_from(options), access, limits, broadcast)) as server:
        doing = f"{models.engine.name} engine on {models.backend.name}" if models else "Replaying"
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
