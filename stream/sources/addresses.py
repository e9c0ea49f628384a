"""The address of a network camera: what of it may be shown, and how its host is trusted."""

import re
import ssl
from pathlib import Path

import certifi
from cryptography import x509

from ...scene.errors import LivemeshError


def address_name(url: str) -> str:
    """The address with no part of a password, which may be before the host, in the path or in the query.

    A password may hold any character, so some addresses can be read in two ways. Those are named by their scheme alone.
    """
    scheme, _, rest = url.partition("://")
    login, _, rest = rest.rpartition("@")
    if re.search("[/?#=]", login):
        return f"{scheme}://"
    host, slash, path = re.split("[?#]", rest)[0].partition("/")
    if not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d*)?", host):
        return f"{scheme}://"
    return f"{scheme}://{host}" if re.search("[=:;&]", path) else f"{scheme}://{host}{slash}{path}"


def tls_options(certificate: Path | None) -> dict[str, str]:
    """FFmpeg's options for verifying a host: by the usual authorities, or as the holder of `certificate`.

    FFmpeg verifies nothing unless it is asked to, and as PyAV builds it, it may not find the system's authorities.
    """
    if certificate is None:
        return {"tls_verify": "1", "ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
    try:
        own = x509.load_pem_x509_certificate(certificate.read_bytes())
    except OSError as error:
        raise LivemeshError(f"cannot read {certificate}: {error.strerror}") from error
    except ValueError as error:
        raise LivemeshError(f"{certificate} is not a certificate in PEM form") from error
    # A camera's certificate is made before it has an address, so it is held to the name that it gives itself.
    alternatives = (each.value for each in own.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    kinds = x509.DNSName, x509.IPAddress
    names: list[object] = [name.value for each in alternatives for name in each if isinstance(name, kinds)]
    names += [name.value for name in own.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    return {"tls_verify": "1", "ca_file": str(certificate)} | ({"verifyhost": str(names[0])} if names else {})
