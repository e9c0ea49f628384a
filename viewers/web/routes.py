"""What the server answers over HTTP."""

import asyncio
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import cast

import av
from aiohttp import web
from aiohttp.typedefs import Handler

from ...engines.models import Models
from ...scene.errors import LivemeshError
from ...stream.settings import Settings
from ...stream.sources.live_inputs import PacedFile
from .access import Access
from .broadcast import Broadcast
from .limits import Limits
from .links import RtcLink, SocketLink
from .messages import packed_body, packed_mannequin
from .takes.downloads import RESULT
from .takes.footage import WHOLE_FORMATS
from .takes.review import Review
from .takes.routes import ResultRoutes, StudioRoutes, give_key, owner_of
from .takes.shelf import Shelf
from .takes.studio import Studio
from .takes.take import PARTS
from .visit import Mode, Visit

_PAGE = Path(__file__).parent / "page"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SOLVING_POLL_S = 0.1


class Routes:
    def __init__(
        self,
        models: Models | None,
        settings: Settings,
        access: Access,
        limits: Limits,
        takes: Path | Review,
        broadcast: Broadcast | None,
    ) -> None:
        self._models = models
        self._settings = settings
        self._access = access
        self._limits = limits
        self._broadcast = broadcast
        self._files = {path.relative_to(_PAGE).as_posix(): path for path in _PAGE.rglob("*.*")}
        self.visits: dict[str, tuple[Visit, asyncio.Task[None]]] = {}
        self.studio: Studio | None = None
        self._takes: ResultRoutes | StudioRoutes
        if isinstance(takes, Review):
            self._body = takes.motion.body
            self._takes = ResultRoutes(takes)
            return
        assert models
        self._body = models.engine.body
        self.studio = Studio(Shelf(takes, limits, not access.is_local), models, settings, limits)
        self._takes = StudioRoutes(self.studio, self._body, limits, broadcast)
        if broadcast:
            broadcast.on_result = partial(self.studio.saw, broadcast)

    def application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.path.startswith("/api/"):
                self._access.check(request)
            try:
                return await handler(request)
            except LivemeshError as error:
                raise web.HTTPBadRequest(text=str(error)) from error
            except ConnectionError:
                raise
            except OSError as error:
                raise web.HTTPInsufficientStorage(text=f"The server cannot write that ({error.strerror}).") from error

        async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(_HEADERS)

        application = web.Application(middlewares=[guard], client_max_size=self._limits.message_bytes)
        application.on_response_prepare.append(add_headers)
        application.add_routes(
            [
                web.get("/api/setup", self._setup),
                web.get("/api/body", self._get_body),
                web.get("/api/mannequin", self._get_mannequin),
                web.post("/api/offer", self._offer),
                web.get("/api/socket", self._socket),
                web.put("/api/visits/{id}/upload", self._upload),
                web.get("/api/visits/{id}/recording", self._recording),
                web.delete("/api/visits/{id}", self._leave),
                *self._takes.routes(),
                web.get("/{name:.*}", self._file),
            ]
        )
        return application

    async def close(self, reason: str) -> None:
        visits = list(self.visits.values())
        for visit, _ in visits:
            visit.leave(reason)
        await asyncio.gather(*(task for _, task in visits))
        if self.studio:
            await self.studio.close()
        if isinstance(self._takes, ResultRoutes):
            self._takes.close()

    async def _file(self, request: web.Request) -> web.Response:
        if (path := self._files.get(request.match_info["name"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    async def _setup(self, request: web.Request) -> web.Response:
        shelf = self.studio and self.studio.shelf
        setup = {
            "mode": "review" if shelf is None else "watch" if self._broadcast else "send",
            "source": self._broadcast.source if self._broadcast else None,
            "ice_servers": [{k: v for k, v in asdict(server).items() if v} for server in self._access.ice_servers],
            "limits": asdict(self._limits) | {"recording_note": self._limits.recording_note},
            "parts": PARTS,
            "takes_folder": str(shelf.folder) if shelf and self._access.is_local else None,
        }
        give_key(request, response := web.json_response(setup))
        return response

    async def _get_body(self, _: web.Request) -> web.Response:
        return web.Response(body=packed_body(self._body))

    async def _get_mannequin(self, _: web.Request) -> web.Response:
        return web.Response(body=packed_mannequin(self._body))

    async def _offer(self, request: web.Request) -> web.Response:
        offer = (await request.read()).decode(errors="replace")
        link = RtcLink(self._access.ice_servers, self._limits)
        visit = self._admit(request, link)
        try:
            return web.json_response({"visit": visit.id, "sdp": await link.answer(offer, visit, visit.mode != "send")})
        except BaseException:
            visit.leave()
            raise

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        link = SocketLink(self._limits)
        await link.socket.prepare(request)
        try:
            visit = self._admit(request, link)
        except web.HTTPError as refusal:  # A browser would not show a page the answer to a handshake.
            await link.socket.send_json({"type": "error", "message": refusal.text})
            return link.socket
        try:
            await link.listen(visit)
        finally:
            visit.leave()
        return link.socket

    def _admit(self, request: web.Request, link: RtcLink | SocketLink) -> Visit:
        modes = ["watch"] if self._broadcast else ["send", "upload"]
        if (mode := request.query.get("mode", modes[0])) not in modes:
            raise web.HTTPBadRequest(text=f"On this server the mode must be {' or '.join(modes)}.")
        if len(self.visits) >= self._limits.sessions:
            full = f"The server is full: it takes {self._limits.sessions} at once (--max-sessions). Try again soon."
            raise web.HTTPServiceUnavailable(text=full)
        shared = self._body.name, self._models, self._settings, self._limits, self._broadcast, self.studio
        visit = Visit(link, cast(Mode, mode), "stamped" in request.query, *shared, owner_of(request))
        self.visits[visit.id] = visit, (task := asyncio.create_task(visit.run()))
        task.add_done_callback(lambda _: self.visits.pop(visit.id))
        return visit

    def _visit(self, request: web.Request) -> Visit:
        if request.match_info["id"] not in self.visits:
            raise web.HTTPNotFound(text="That visit is over.")
        return self.visits[request.match_info["id"]][0]

    async def _leave(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        visit.leave()
        await asyncio.shield(self.visits[visit.id][1])
        return web.Response(status=204)

    async def _recording(self, request: web.Request) -> web.FileResponse:
        if (take := self._visit(request).recorded) is None:
            raise web.HTTPNotFound(text="Nothing has been recorded.")
        while self.studio and take in self.studio.jobs:
            await asyncio.sleep(_SOLVING_POLL_S)
        path = await self._takes.file_of(take, RESULT)
        return web.FileResponse(path, headers={"Content-Disposition": "attachment; filename=livemesh.zip"})

    async def _upload(self, request: web.Request) -> web.Response:
        visit = self._visit(request)
        most = self._limits.upload_bytes
        if request.content_length is None:
            raise web.HTTPLengthRequired
        if request.content_length > most:
            refusal = f"A file may be at most {most / 1024**2:g} MB. `livemesh process` takes any size."
            raise web.HTTPRequestEntityTooLarge(most, request.content_length, text=refusal)
        if visit.is_over or visit.mode != "upload" or (path := visit.folder / "upload").exists():
            raise web.HTTPConflict(text="This visit takes no more files.")
        with path.open("wb") as file:
            async for chunk in request.content.iter_any():
                if file.write(chunk) and file.tell() > most:  # A compressed body outgrows its stated length.
                    raise web.HTTPRequestEntityTooLarge(most, file.tell())
        visit.track(await asyncio.to_thread(self._opened, path))
        return web.Response(status=204)

    def _opened(self, path: Path) -> PacedFile:
        try:
            with av.open(f"file:{path}", options={"format_whitelist": WHOLE_FORMATS}) as container:
                sizes_px = [stream.width * stream.height for stream in container.streams.video]
            source = PacedFile(path, loop=True)
        except (av.FFmpegError, LivemeshError, ValueError) as error:
            raise LivemeshError("That file is not a video that can be read.") from error
        if max(sizes_px, default=0) > self._limits.frame_px:
            raise LivemeshError(f"A video may have at most {self._limits.frame_px / 1e6:.1f} megapixels.")
        return source
