"""Who may connect. On loopback: this machine's own pages. Anywhere else: whoever has the token, over HTTPS."""

import datetime
import ipaddress
import secrets
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import aioice.ice
from aiohttp import web
from aiortc import RTCIceServer
from aiortc.rtcicetransport import parse_stun_turn_uri
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from ...scene.errors import LivemeshError

LOOPBACK = ("127.0.0.1", "localhost", "::1")

_network_addresses = aioice.ice.get_host_addresses


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str = "127.0.0.1"
    port: int = 0
    """0 takes any that is free."""
    certificate: Path | None = None
    """A PEM file with a certificate and its key. Without one, a self-signed certificate is made for the run."""
    ice_servers: tuple[RTCIceServer, ...] = ()
    token: str = field(default_factory=lambda: secrets.token_urlsafe(16))

    @property
    def is_local(self) -> bool:
        return self.host in LOOPBACK

    def check(self, request: web.Request) -> None:
        """For everything but the page's own files."""
        if request.headers.get("Origin") not in (None, f"{request.scheme}://{request.host}"):
            raise web.HTTPForbidden(text="Pages from other sites may not use this server.")
        if self.is_local:
            if request.url.host not in LOOPBACK:
                raise web.HTTPForbidden(
                    text="This server answers only as localhost. Browsers allow a camera elsewhere only over HTTPS: "
                    "to use another device, start it with --host 0.0.0.0 and open the address that it prints."
                )
        elif not request.secure:
            raise web.HTTPUpgradeRequired(text="Browsers allow the camera only on HTTPS pages, and this one is HTTP.")
        elif not secrets.compare_digest(request.query.get("token", "").encode(), self.token.encode()):
            raise web.HTTPForbidden(text="The token is missing or old. Open the whole address that the server printed.")

    def urls(self, bound: str, port: int) -> list[str]:
        """The page's addresses, for a server that is listening on `bound`."""
        hosts = [self.host]
        if ipaddress.ip_address(bound).is_unspecified:
            hosts = _network_addresses(True, False) or ["127.0.0.1"]
        places = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts]
        # A fragment is never sent, so the token stays secret even if the address is typed without its `s`.
        return [f"http://{place}/" if self.is_local else f"https://{place}/#token={self.token}" for place in places]

    def tls(self) -> ssl.SSLContext | None:
        if self.is_local:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with tempfile.TemporaryDirectory() as folder:
            try:
                context.load_cert_chain(self.certificate or _self_signed(Path(folder, "livemesh.pem")))
            except OSError as error:
                raise LivemeshError(f"{self.certificate} is not a PEM file with a certificate and its key") from error
        return context


def confine_webrtc(address: str) -> None:
    """Make this process's WebRTC use that address alone, or all of them for 0.0.0.0. aioice has no option for it."""
    everywhere = ipaddress.ip_address(address).is_unspecified
    aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: (
        [*_network_addresses(use_ipv4, use_ipv6), "127.0.0.1"] if everywhere else [address]
    )


def ice_server(text: str) -> RTCIceServer:
    """From `stun:HOST[:PORT]` or `turn:USER:PASSWORD@HOST[:PORT]`."""
    scheme, _, rest = text.partition(":")
    login, _, place = rest.rpartition("@")
    user, _, password = login.partition(":")
    try:
        parse_stun_turn_uri(f"{scheme}:{place}")
        if scheme.startswith("turn") != bool(password):
            raise ValueError
    except ValueError as error:
        raise LivemeshError("--ice takes stun:HOST[:PORT] or turn:USER:PASSWORD@HOST[:PORT]") from error
    return RTCIceServer(f"{scheme}:{place}", unquote(user) or None, unquote(password) or None)


def _self_signed(path: Path) -> Path:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=livemesh")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - day, now + 90 * day
    )
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("livemesh")]), critical=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path
