"""What the server answers about takes. Each request sees only those of the browser that makes it."""

import asyncio
import hashlib
import secrets
import time
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from ....exports.progress import unwatched
from ....exports.registry import MOTION
from ....scene.body import BodyModel
from ....scene.errors import LivemeshError, describe
from ....scene.results.motion import Motion
from ..broadcast import Broadcast
from ..limits import Limits
from ..messages import Message
from ..scratch import Scratch
from .downloads import offered, on_character, prepared
from .review import Review
from .studio import Studio
from .take import Choices, Kind, Take, safe_file_name

MAX_PIECE_BYTES = 8 * 1024**2
MAX_CHARACTER_BYTES = 100 * 1024**2
DOWNLOADS_AT_ONCE = 2
"""How many are being made; others wait."""

_KEY_LIFE_S = 400 * 24 * 3600
"""The longest that browsers keep a cookie. Each visit renews it."""
_OPEN_REVIEWS = 4
_TAKE = "/api/takes/{id:[0-9a-z]{8,32}}"


def give_key(request: web.Request, response: web.Response) -> None:
    """Give the browser the key to its takes. Being a cookie, it holds when the server returns on another port."""
    key = request.cookies.get(_cookie(request)) or secrets.token_urlsafe(24)
    response.set_cookie(
        _cookie(request), key, max_age=_KEY_LIFE_S, httponly=True, samesite="Lax", secure=request.secure
    )


def owner_of(request: web.Request) -> str:
    """Empty for a client that has no key."""
    key = request.cookies.get(_cookie(request))
    return hashlib.sha256(key.encode(errors="replace")).hexdigest() if key else ""


def _cookie(request: web.Request) -> str:
    return "__Host-livemesh" if request.secure else "livemesh"


class ReviewRoutes:
    """Reviewing and downloading. A subclass says which takes there are."""

    def __init__(self, identity: str) -> None:
        """`identity` differs between servers that need a page to start afresh."""
        self._identity = identity
        self._run = secrets.token_hex(8)
        self._making = asyncio.Semaphore(DOWNLOADS_AT_ONCE)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/takes", self._list),
            web.get(f"{_TAKE}/outline", self._outline),
            web.get(f"{_TAKE}/frames", self._frames),
            web.get(f"{_TAKE}/picture", self._picture),
            web.post(f"{_TAKE}/downloads/{{name}}", self._download),
            web.get(f"{_TAKE}/downloads/{{name}}", self._download),
            web.post(f"{_TAKE}/character", self._character),
        ]

    async def file_of(self, take: Take, name: str) -> Path:
        review = await self._review(take)
        if name not in [download["name"] for download in offered(review)]:
            raise web.HTTPNotFound(text="This take has no such download.")
        try:
            async with self._making:
                return await asyncio.to_thread(self._prepared, take, review, name)
        except (LivemeshError, OSError) as error:
            raise LivemeshError(take.without_paths(describe(error))) from error

    def _takes_of(self, request: web.Request) -> list[Take]:
        raise NotImplementedError

    async def _review(self, take: Take) -> Review:
        raise NotImplementedError

    def _prepared(self, take: Take, review: Review, name: str) -> Path:
        return prepared(take, review, name, unwatched)

    def _described(self, take: Take) -> Message:
        shown = "id", "name", "kind", "state", "created_s", "expires_s", "duration_s", "frames", "note", "problem"
        return {
            **{name: getattr(take, name) for name in shown},
            "revision": take.revision if take.solved else None,
            "choices": asdict(take.wanted),
        }

    def _take(self, request: web.Request) -> Take:
        for take in self._takes_of(request):
            if take.id == request.match_info["id"]:
                return take
        raise web.HTTPNotFound(text="There is no such take.")

    async def _list(self, request: web.Request) -> web.Response:
        takes = [self._described(take) for take in self._takes_of(request)]
        return web.json_response({"server": self._identity, "run": self._run, "takes": takes})

    async def _outline(self, request: web.Request) -> web.Response:
        review = await self._review(self._take(request))
        return web.json_response(await asyncio.to_thread(lambda: review.outline) | {"downloads": offered(review)})

    async def _frames(self, request: web.Request) -> web.Response:
        review = await self._review(self._take(request))
        frames = await asyncio.to_thread(review.frames, _count(request, "first"), _count(request, "count"))
        return web.json_response(frames)

    async def _picture(self, request: web.Request) -> web.FileResponse:
        if (picture := (await self._review(self._take(request))).picture) is None:
            raise web.HTTPNotFound(text="This take has no picture.")
        return web.FileResponse(picture)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        """A POST only makes the file, so that the page can show that it waits, and why it failed."""
        take = self._take(request)
        path = await self.file_of(take, request.match_info["name"])
        if request.method == "POST":
            return web.Response(status=204)
        return _attachment(take, path)

    async def _character(self, request: web.Request) -> web.Response:
        """The body is a GLB or a VRM, and the answer is it, animated. Neither is kept."""
        review = await self._review(self._take(request))
        if (request.content_length or 0) > MAX_CHARACTER_BYTES:
            raise LivemeshError(f"Here a character may have {MAX_CHARACTER_BYTES >> 20} MB; use `livemesh export`.")
        async with self._making:
            character = await request.clone(client_max_size=MAX_CHARACTER_BYTES + 1).read()
            return web.Response(body=await asyncio.to_thread(on_character, review, character))


class ResultRoutes(ReviewRoutes):
    """One saved result, which everyone sees. Its downloads are made elsewhere, so nothing in its folder changes."""

    def __init__(self, review: Review) -> None:
        super().__init__(secrets.token_hex(8))
        self._only_review = review
        self._scratch = Scratch()
        self._only_take = Take(
            folder=self._scratch.path,
            id=self._identity,
            owner="",
            name=review.motion.source,
            kind="file",
            file_name="",
            state="ready",
            solved=Choices(),
            frames=len(review.motion),
        )

    def close(self) -> None:
        self._scratch.close()

    def _takes_of(self, request: web.Request) -> list[Take]:
        return [self._only_take]

    async def _review(self, take: Take) -> Review:
        return self._only_review


class StudioRoutes(ReviewRoutes):
    """Visitors' own takes, which they also make, solve again and delete."""

    def __init__(self, studio: Studio, body: BodyModel, limits: Limits, broadcast: Broadcast | None) -> None:
        super().__init__(repr((body.hash, broadcast and broadcast.source, studio.shelf.keep_s)))
        self._studio = studio
        self._body = body
        self._limits = limits
        self._broadcast = broadcast
        self._opened = lru_cache(_OPEN_REVIEWS)(self._open)

    def routes(self) -> list[web.RouteDef]:
        return [
            *super().routes(),
            web.put(f"{_TAKE}/film", self._film) if self._broadcast else web.put(f"{_TAKE}/footage", self._put_footage),
            web.get(f"{_TAKE}/footage", self._get_footage),
            web.post(f"{_TAKE}/end", self._end),
            web.post(f"{_TAKE}/solve", self._solve),
            web.post(f"{_TAKE}/cancel", self._cancel),
            web.get(f"{_TAKE}/thumbnail", self._thumbnail),
            web.delete(_TAKE, self._delete),
        ]

    def _takes_of(self, request: web.Request) -> list[Take]:
        if not (owner := owner_of(request)):
            raise web.HTTPUnauthorized(text="Takes belong to a cookie. Allow cookies for this address, and reload.")
        takes = [take for take in self._studio.shelf.all() if take.owner == owner]
        for take in takes:
            if take.kind == "film":
                self._studio.heard_from(take)
        return takes

    async def _review(self, take: Take) -> Review:
        if take.solved is None:
            raise web.HTTPConflict(text=take.problem or "This take has not been solved yet.")
        return await asyncio.to_thread(self._opened, take, take.revision)

    def _open(self, take: Take, revision: int) -> Review:
        try:
            motion = Motion.load(take.folder / MOTION, [self._body])
        except LivemeshError as error:
            raise LivemeshError(take.without_paths(str(error))) from error
        if motion.body.hash != self._body.hash:
            raise LivemeshError(f"This take needs a server with the engine whose body is {motion.body.name}.")
        return Review(motion, take.folder, take.preview)

    def _prepared(self, take: Take, review: Review, name: str) -> Path:
        return prepared(take, review, name, self._studio.new_job(take).on_progress)

    def _described(self, take: Take) -> Message:
        job = self._studio.jobs.get(take)
        film = self._studio.films.get(take)
        return super()._described(take) | {
            "progress": job and job.progress and job.progress._asdict(),
            "filmed_s": film and time.monotonic() - film.started_s,
        }

    def _existing(self, request: web.Request) -> Take | None:
        return next((take for take in self._takes_of(request) if take.id == request.match_info["id"]), None)

    async def _get_footage(self, request: web.Request) -> web.FileResponse:
        take = self._take(request)
        return _attachment(take, take.footage)

    async def _put_footage(self, request: web.Request) -> web.Response:
        """The first piece makes the take. The answer says where the next is to start."""
        offset = _count(request, "offset")
        piece = await request.clone(client_max_size=MAX_PIECE_BYTES + 1).read()
        size = max(offset + len(piece), _count(request, "size"))
        if self._studio.shelf.keep_s and size > self._limits.take_bytes:
            refusal = f"This server takes at most {self._limits.take_bytes / 1024**2:g} MB for one take."
            raise web.HTTPRequestEntityTooLarge(self._limits.take_bytes, size, text=refusal)
        if offset or self._existing(request):
            take = self._take(request)
        else:
            name = request.query.get("name") or "Take"
            kind: Kind = "recording" if "recording" in request.query else "file"
            file_name = request.query.get("file", name)
            take = self._studio.begin(owner_of(request), request.match_info["id"], name, kind, file_name)
        if take.kind == "film":
            raise web.HTTPConflict(text="The server records this take itself.")
        self._studio.receive(take, offset, piece)
        return web.json_response({"received": take.received_bytes})

    async def _film(self, request: web.Request) -> web.Response:
        assert self._broadcast
        if self._existing(request) is None:
            if self._broadcast.has_ended:
                raise web.HTTPConflict(text=self._broadcast.status)
            name = request.query.get("name") or "Recording"
            self._studio.start_film(owner_of(request), request.match_info["id"], name, self._broadcast)
        return web.Response(status=204)

    async def _end(self, request: web.Request) -> web.Response:
        take = self._take(request)
        if take.kind == "film":
            await self._studio.end_film(take)
        else:
            self._studio.complete(take, await request.text())
        return web.Response(status=204)

    async def _solve(self, request: web.Request) -> web.Response:
        try:
            choices = Choices.from_json(await request.json())
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise LivemeshError("The body must be JSON with `parts`, a list, and `heights_m`, by id.") from error
        self._studio.solve(self._take(request), choices)
        return web.Response(status=204)

    async def _cancel(self, request: web.Request) -> web.Response:
        self._studio.cancel(self._take(request))
        return web.Response(status=204)

    async def _thumbnail(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._take(request).thumbnail)

    async def _delete(self, request: web.Request) -> web.Response:
        await asyncio.shield(self._studio.delete(self._take(request)))
        return web.Response(status=204)


def _attachment(take: Take, path: Path) -> web.FileResponse:
    name = quote(f"{Path(safe_file_name(take.name)).stem}-{path.name}")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Type": "application/octet-stream",
    }
    return web.FileResponse(path, headers=headers)


def _count(request: web.Request, name: str) -> int:
    text = request.query.get(name, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise LivemeshError(f"`{name}` must be a whole number.")
    return int(text)
