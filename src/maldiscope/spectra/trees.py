"""Folders and zip files behind one interface, with the limits on what is read from them."""

import os
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import IO

from maldiscope.errors import InputError

MAX_FILE_BYTES = 256 << 20
MAX_COLLECTION_BYTES = 8 << 30
MAX_ZIP_RATIO = 200
MAX_ZIP_MEMBERS = 5_000_000
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)


class Tree:
    """The file system. Paths are plain strings, since a spot is read in less time than pathlib takes."""

    separator = os.sep

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the subfolders and of the files."""
        folders: list[str] = []
        files: list[str] = []
        with os.scandir(folder) as found:
            for entry in found:
                if not entry.is_dir():
                    files.append(entry.name)
                elif not (
                    entry.is_symlink() and Path(folder).resolve().is_relative_to(Path(entry).resolve())
                ):
                    folders.append(entry.name)  # all but a link back up, which would never end
        return folders, files

    def open(self, path: str, limit: int) -> IO[bytes]:
        """The file, unless it is larger than `limit` bytes."""
        file = open(path, "rb", buffering=0)  # noqa: PTH123, SIM115
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            file.close()
            raise too_large(limit)
        return file

    def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        """The file's content, in as few system calls as can be: each one hands the GIL to another thread."""
        handle = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            if (size := os.fstat(handle).st_size) > limit:
                raise too_large(limit)
            content = os.read(handle, size)
            while len(content) < size and (more := os.read(handle, size - len(content))):
                content += more
            return content
        finally:
            os.close(handle)

    def parts(self, path: str) -> list[str]:
        """The names from the root down to `path`."""
        if not os.path.isabs(path):  # noqa: PTH117
            path = os.path.abspath(path)  # noqa: PTH100
        return path.split(os.sep)  # noqa: PTH206


class ZipTree(Tree):
    """A zip file, read in place. Its members' paths continue the path of the zip."""

    separator = "/"

    def __init__(self, archive: zipfile.ZipFile, path: str) -> None:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
        unpacked, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
        if len(members) > MAX_ZIP_MEMBERS or unpacked > max(MAX_FILE_BYTES, MAX_ZIP_RATIO * packed):
            raise InputError(
                f"unpacks to {unpacked:,} bytes in {len(members):,} files, past the limit of "
                f"{MAX_ZIP_RATIO} times its size or {MAX_ZIP_MEMBERS:,} files. Unpack it yourself if it is sound."
            )
        if any(member.flag_bits & 1 for member in members):
            raise InputError("is protected by a password. Unpack it first.")
        self._archive, self._root = archive, path
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._entries: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
        for member in members:
            *folders, name = member.filename.replace("\\", "/").strip("/").split("/")
            parent = path
            for folder in folders:
                self._entries[parent][0].add(folder)
                parent = f"{parent}/{folder}"
            self._entries[parent][1].add(name)
            self._members[f"{parent}/{name}"] = member

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        folders, files = self._entries[folder]
        return list(folders), list(files)

    def open(self, path: str, limit: int) -> IO[bytes]:
        if path not in self._members:
            raise FileNotFoundError(path)
        if self._members[path].file_size > limit:
            raise too_large(limit)
        try:
            return self._archive.open(self._members[path])
        except NotImplementedError as error:
            raise InputError(f"is packed in a way that cannot be read ({error}). Unpack it first.") from error

    def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        with self.open(path, limit) as file:
            return file.read()

    def parts(self, path: str) -> list[str]:
        return [self._root, *path[len(self._root) :].split("/")[1:]]


def too_large(limit: int) -> InputError:
    """The refusal of a file past its limit."""
    return InputError(f"is larger than the limit of {limit >> 20:,} MiB for its kind of file.")
