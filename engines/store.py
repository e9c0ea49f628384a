"""The model store: a folder of files, each fetched on first use and checked by its hash."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ..scene.errors import LivemeshError
from ..scene.files import atomic_path, sha256_of
from .catalog import DOWNLOADS, OPTIONAL_DOWNLOADS, Download, Shipped

MAX_DOWNLOAD_BYTES = 100_000_000
SILENCE_S = 30


@dataclass(frozen=True)
class ModelStore:
    folder: Path

    @classmethod
    def at(cls, folder: Path | None = None) -> "ModelStore":
        """The store in `folder`, else in $LIVEMESH_MODELS, else in the user's cache."""
        return cls(Path(folder or os.environ.get("LIVEMESH_MODELS") or platformdirs.user_cache_path("livemesh")))

    def holds(self, wanted: Download) -> bool:
        path = self.folder / wanted.name
        if not path.is_file() or path.stat().st_size > MAX_DOWNLOAD_BYTES:
            return False
        return sha256_of(path).hexdigest() == wanted.sha256

    def path(self, wanted: Download) -> Path:
        """Where the file is, after fetching it if it is missing or damaged."""
        if not self.holds(wanted):
            from filelock import FileLock

            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                if not self.holds(wanted):
                    self._fetch(wanted)
        return self.folder / wanted.name

    def weights(self, shipped: Shipped) -> Path:
        """The path of a network's weights: the user's own if they have imported any, else the shipped ones."""
        own = self.folder / "own" / shipped.path.name
        if not own.is_file():
            return shipped.path
        print(f"Using your own {own}", file=sys.stderr)
        return own

    def _fetch(self, wanted: Download) -> None:
        """Download the file's package, and keep every file that we know of in it, so that this happens once."""
        files = {wanted, *(file for file in DOWNLOADS + OPTIONAL_DOWNLOADS if file.requirement == wanted.requirement)}
        is_npm = wanted.requirement.startswith("@")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                if is_npm and not shutil.which("npm"):
                    contents = [_read_address(file.url) for file in files]
                else:
                    read = _read_npm_package if is_npm else _read_wheel
                    contents = read(wanted.requirement, [file.member for file in files], Path(scratch))
            except ConnectionError as error:
                raise LivemeshError(
                    f"{wanted.name} is not in {self.folder}, and {wanted.requirement} could not be fetched ({error}); "
                    "without a network, copy the folder from a machine that has the file"
                ) from error
        for file, content in zip(files, contents, strict=True):
            if hashlib.sha256(content).hexdigest() != file.sha256:
                raise LivemeshError(f"{file.name} from {file.requirement} has the wrong hash; it was not kept")
            with atomic_path(self.folder / file.name) as partial:
                partial.write_bytes(content)


def _read_wheel(requirement: str, members: list[str], scratch: Path) -> list[bytes]:
    with zipfile.ZipFile(download_wheel(requirement, scratch)) as wheel:
        return [wheel.read(member) for member in members]


def _read_npm_package(requirement: str, members: list[str], scratch: Path) -> list[bytes]:
    """Read files out of a package, fetched by npm so that the user's registry applies. Nothing in it is run."""
    npm = shutil.which("npm") or "npm"  # On Windows it has a suffix.
    print(f"Fetching {requirement}", file=sys.stderr)
    command = [npm, "pack", requirement, "--ignore-scripts", "--loglevel=error", "--no-update-notifier"]
    packing = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if packing.returncode:
        raise ConnectionError(packing.stderr.strip().partition("\n")[0])
    with tarfile.open(next(scratch.glob("*.tgz"))) as package:
        return [file.read() for member in members if (file := package.extractfile(member))]


def _read_address(url: str) -> bytes:
    """Fetch a file from its publisher. Its hash is checked afterwards, like any other's."""
    import ssl
    from http.client import HTTPException
    from urllib.request import urlopen

    import certifi

    print(f"Fetching {url}", file=sys.stderr)
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # On macOS, Python may know of no authorities.
    try:
        with urlopen(url, timeout=SILENCE_S, context=context) as response:
            return bytes(response.read(MAX_DOWNLOAD_BYTES))
    except (OSError, HTTPException) as error:
        raise ConnectionError(f"{url}: {getattr(error, 'reason', error)}") from error


def download_wheel(requirement: str, folder: Path) -> Path:
    """Fetch a wheel by pip, so that the user's index, proxy and certificates apply. Nothing in it is run."""
    from tqdm import tqdm

    command = [sys.executable, "-m", "pip", "download", requirement, "--dest", str(folder), "--no-deps", "--no-input"]
    command += ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
    command += ["--progress-bar=raw", "--disable-pip-version-check", "--retries=2"]
    last_line = ""
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace") as pip,
        tqdm(desc=f"Fetching {requirement}", unit="B", unit_scale=True, leave=False, disable=None) as bar,
    ):
        for line in pip.stdout or ():
            if progress := re.match(r"Progress (\d+) of (\d+)", line):
                bar.total = int(progress[2])
                bar.update(int(progress[1]) - bar.n)
            last_line = line.strip() or last_line
    if pip.returncode:
        raise ConnectionError(f"pip: {last_line.removeprefix('ERROR: ')}")
    return next(folder.glob("*.whl"))
