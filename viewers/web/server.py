"""The server's socket and its thread."""

import asyncio
import socket
import threading
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...stream.settings import Settings
from .access import Access, confine_webrtc
from .broadcast import Broadcast
from .limits import Limits
from .routes import Routes
from .scratch import delete_abandoned
from .takes.review import Review

_TLS_HANDSHAKE = b"\x16"
_FIRST_BYTE_S = 10.0


class Server:
    """Listens from when it is made until `close`. Visitors watch `broadcast` if there is one, or else send video."""

    def __init__(
        self,
        models: Models | None,
        settings: Settings,
        access: Access,
        limits: Limits,
        takes: Path | Review,
        broadcast: Broadcast | None = None,
    ) -> None:
        """`takes` is the folder for visitors' takes, or the one result to review, which needs no `models`."""
        delete_abandoned()
        self._tls = access.tls()
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        try:
            self._socket = socket.create_server((access.host, access.port), family=family)
        except (OSError, OverflowError) as error:
            cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
            raise LivemeshError(f"cannot listen on {access.host}, port {access.port}: {cause}") from error
        self._socket.setblocking(False)
        address, self.port = self._socket.getsockname()[:2]
        self.urls = access.urls(address, self.port)
        confine_webrtc(address)
        self.routes = Routes(models, settings, access, limits, takes, broadcast)
        self._loop = asyncio.SelectorEventLoop()  # Windows's default cannot wait for a socket without reading it.
        self._closing: asyncio.Future[str] = self._loop.create_future()
        self._thread = threading.Thread(target=self._run, name="livemesh-server", daemon=True)
        self._thread.start()

    def close(self, reason: str = "The server has stopped.") -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set_result, reason)
            self._thread.join()

    def end_films(self, note: str) -> bool:
        """End all recordings of the broadcast, with that note. Gives whether any has been made by this server."""
        assert self.routes.studio
        asyncio.run_coroutine_threadsafe(self.routes.studio.end_films(note), self._loop).result()
        return self.routes.studio.has_filmed

    def _run(self) -> None:
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        runner = web.AppRunner(self.routes.application(), access_log=None, shutdown_timeout=1)
        await runner.setup()
        assert runner.server
        tasks = [asyncio.create_task(self._accept(runner.server))]
        if self.routes.studio:
            tasks.append(asyncio.create_task(self.routes.studio.run()))
        reason = await self._closing
        for task in tasks:
            task.cancel()
        await self.routes.close(reason)
        await runner.cleanup()

    async def _accept(self, http: web.Server) -> None:
        async with asyncio.TaskGroup() as greetings:
            while True:
                try:
                    greetings.create_task(self._greet((await self._loop.sock_accept(self._socket))[0], http))
                except OSError:  # Out of file handles, until someone leaves.
                    await asyncio.sleep(0.1)

    async def _greet(self, connection: socket.socket, http: web.Server) -> None:
        """One port takes both HTTPS and HTTP, so that someone who types only the address is told what to do."""
        spoke = asyncio.Event()
        self._loop.add_reader(connection, spoke.set)
        try:
            try:
                await asyncio.wait_for(spoke.wait(), _FIRST_BYTE_S)
            finally:
                self._loop.remove_reader(connection)
            tls = self._tls if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE else None
        except (OSError, asyncio.CancelledError):
            connection.close()
            return
        with suppress(OSError):  # A browser breaks off the handshake until its user accepts the certificate.
            await self._loop.connect_accepted_socket(http, connection, ssl=tls)
