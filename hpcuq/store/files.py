"""Files that appear whole or not at all, and HDF5 files that carry their own checksum."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py

from hpcuq.arrays import Array

_HEADER = 512  # HDF5 leaves a block of this size at the start of a file to the application
_STALE_SECONDS = 24 * 3600


def aside(path: Path) -> Path:
    """A hidden name beside `path` that no other writer uses."""
    return path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, and gives that file the name `path` once it is on the disk."""
    temporary = aside(path)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left, once it is too old to belong to a live one."""
    for path in folder.glob(".partial-*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()


def write_sealed(
    path: Path, arrays: Mapping[str, Array], notes: Mapping[str, Any], key: str
) -> None:
    """Write arrays and JSON notes. The seal covers `key` and the file's name too.

    The file is built in memory, because the HDF5 library does not survive a full disk.
    """
    with h5py.File(uuid.uuid4().hex, "w", driver="core", backing_store=False) as file:
        for name, array in arrays.items():
            file[name] = array
        file.attrs["notes"] = json.dumps(notes)
        file.flush()
        image = file.id.get_file_image()
    digest = _digest(path, key)
    digest.update(image)
    with replacing(path) as temporary, temporary.open("wb") as out:
        out.write(_header(digest.hexdigest()))
        out.write(image)


def is_intact(path: Path, key: str) -> bool:
    """Whether the file is byte for byte what `write_sealed` wrote under this name and key."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER)
            return header == _header(
                hashlib.file_digest(file, lambda: _digest(path, key)).hexdigest()
            )
    except FileNotFoundError:
        return False


def open_hdf5(path: Path) -> h5py.File:
    """Stored files never change, and many cluster file systems have no locks."""
    return h5py.File(path, "r", locking=False)


def read_notes(file: h5py.File) -> dict[str, Any]:
    return json.loads(file.attrs["notes"])


def read_all(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and notes of a sealed file."""
    with open_hdf5(path) as file:
        names: list[str] = []
        file.visit(names.append)
        arrays = {n: file[n][()] for n in names if isinstance(file[n], h5py.Dataset)}
        return arrays, read_notes(file)


def _digest(path: Path, key: str) -> "hashlib._Hash":
    return hashlib.sha256(f"{key}\n{path.name}\n".encode())


def _header(checksum: str) -> bytes:
    return f"hpcuq sha256 {checksum}\n".encode().ljust(_HEADER, b"\0")
