"""HLS over HTTPS, with every request verified.

FFmpeg verifies only the first request of a playlist, and forgets `tls_verify` for its segments, keys and further
playlists. So it only reads them here, and Python fetches them.
"""

import io
import re
import ssl
import string
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urljoin

import av
from av.container import InputContainer
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

PLAYLIST_FORMATS = frozenset({"hls", "dash", "concat", "imf"})
"""FFmpeg's formats that open further addresses."""
MAX_WHOLE_BYTES = 200_000_000
"""Of a part that has to be read whole: an encrypted segment, or a playlist that has moved."""

_ENCRYPTED = "crypto+"
_PLAYLIST = b"#EXTM3U"
_ADDRESS_IN_PLAYLIST = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.M)


@contextmanager
def open_hls(url: str, tls: Mapping[str, str], timeout_s: float) -> Iterator[InputContainer]:
    """`tls` is from `tls_options`. A request that fails ends the stream, and is raised as an `OSError`."""
    fetcher = _Fetcher(url, tls, timeout_s)
    options = {"http_persistent": "0", "http_multiple": "0"}  # Those reach into FFmpeg's own connections, and abort.
    try:
        with av.open(
            fetcher.url, "r", "hls", options, io_open=fetcher.open, timeout=timeout_s, metadata_errors="replace"
        ) as container:
            if fetcher.failure is None:
                yield container
    except av.FFmpegError:
        if fetcher.failure is None:
            raise
    if fetcher.failure:
        raise fetcher.failure


class _Fetcher:
    """FFmpeg would pass over a segment that raised an error, so the first is kept, and all later parts are empty."""

    def __init__(self, url: str, tls: Mapping[str, str], timeout_s: float) -> None:
        authority = re.split("[/?#]", url)[2]  # urlsplit refuses some passwords, and repeats them in its error.
        login, _, host = authority.rpartition("@")
        self.url = url.replace(authority, host, 1)
        self.failure: OSError | None = None
        self._timeout_s = timeout_s
        logins = request.HTTPPasswordMgrWithDefaultRealm()
        if login:  # It goes to no other host, wherever the playlist points.
            user, _, password = login.partition(":")
            logins.add_password(None, f"https://{host}/", unquote(user), unquote(password))
        # urllib's usual opener would also open any local file that a playlist named.
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=_context(tls)),
            request.HTTPBasicAuthHandler(logins),
            request.HTTPDigestAuthHandler(logins),
            request.HTTPCookieProcessor(),
            request.HTTPRedirectHandler(),
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
            request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)

    def open(self, url: str, flags: int, options: dict[str, str]) -> Any:
        """PyAV's `io_open`."""
        if self.failure is None:
            with self.keeping_failure():
                try:
                    return self._fetch(url, options)
                except HTTPError as error:  # A live stream's oldest segments are removed while it plays.
                    if error.code != HTTPStatus.NOT_FOUND or url == self.url:
                        raise
        return io.BytesIO()

    @contextmanager
    def keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = getattr(error, "reason", None)  # urllib wraps the socket's error.
            self.failure = reason if isinstance(reason, OSError) else error
        except (HTTPException, ValueError):  # Their text may hold the address, and so a secret.
            self.failure = ConnectionError("a part of the stream is not valid")

    def _fetch(self, url: str, options: Mapping[str, str]) -> Any:
        address = quote(url.removeprefix(_ENCRYPTED), safe=string.punctuation)
        headers = {"User-Agent": "livemesh"}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        response = self._opener.open(request.Request(address, headers=headers), timeout=self._timeout_s)
        if "Range" in headers and response.status != HTTPStatus.PARTIAL_CONTENT:
            response.close()
            raise ConnectionError("the playlist has byte ranges, which the server does not serve")
        if url.startswith(_ENCRYPTED):
            return io.BytesIO(_decrypted(_whole(response), bytes.fromhex(options["key"]), bytes.fromhex(options["iv"])))
        if response.url != address and response.peek().startswith(_PLAYLIST):  # FFmpeg cannot be told that it moved.
            playlist = _whole(response).decode()
            return io.BytesIO(_ADDRESS_IN_PLAYLIST.sub(lambda part: urljoin(response.url, part[0]), playlist).encode())
        return _Body(response, self)


class _Body:
    """A response, which is played as it arrives."""

    def __init__(self, response: HTTPResponse, fetcher: _Fetcher) -> None:
        self._response = response
        self._fetcher = fetcher

    def read(self, size: int) -> bytes:
        with self._fetcher.keeping_failure():
            return self._response.read1(size)
        return b""

    def close(self) -> None:
        self._response.close()


class _Context(ssl.SSLContext):
    own_name: str | None = None
    """The name in a camera's own certificate, which takes the place of the host's."""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.own_name or options["server_hostname"]
        return super().wrap_socket(*arguments, **options)


def _context(tls: Mapping[str, str]) -> ssl.SSLContext:
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A camera's own may have been signed by its maker.
    context.load_verify_locations(tls["ca_file"])
    context.own_name = tls.get("verifyhost")
    return context


def _whole(response: HTTPResponse) -> bytes:
    with response:
        content = response.read(MAX_WHOLE_BYTES + 1)
    if len(content) > MAX_WHOLE_BYTES:
        raise ConnectionError(f"a part of the stream is over {MAX_WHOLE_BYTES // 10**6} MB")
    return content


def _decrypted(content: bytes, key: bytes, iv: bytes) -> bytes:
    """A segment in HLS's AES-128."""
    decryptor = Cipher(algorithms.AES(key), modes.CBC(iv)).decryptor()
    unpadder = PKCS7(algorithms.AES.block_size).unpadder()
    return unpadder.update(decryptor.update(content) + decryptor.finalize()) + unpadder.finalize()
