"""A backup of the label log as one ZIP file, which merges into a run as another copy of that run does."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from dpngram.errors import DpngramError
from dpngram.labels.log import CHANGES_DIRECTORY, LabelLog

ARCHIVE_SUFFIX = ".zip"


class LogArchive:
    """The files of the backup at `path`, with the methods of `Store` that `LabelLog` uses."""

    def __init__(self, path: Path) -> None:
        self.path, prefix = str(path), f"{CHANGES_DIRECTORY}/"
        try:
            with ZipFile(path) as archive:
                self._files = {
                    name: archive.read(name) for name in archive.namelist() if name.startswith(prefix)
                }
        except (BadZipFile, zlib.error, EOFError) as error:
            raise DpngramError(f"{path} is not an intact ZIP file: {error}") from error
        if not self._files:
            raise DpngramError(
                f"{path} has no {prefix} directory: expected a file from `dpngram labels --save`"
            )

    def list_files(self, directory: str) -> list[str]:
        return [name.removeprefix(f"{directory}/") for name in self._files]

    def read_files(self, directory: str, names: list[str]) -> Iterator[tuple[str, bytes]]:
        return ((name, self._files.get(f"{directory}/{name}", b"")) for name in names)

    def write_files(self, *_: object) -> None:
        raise PermissionError(f"{self.path} is a backup, which is only read")


def write_archive(path: Path, log: LabelLog) -> int:
    """Write every intact change of `log` to a ZIP file at `path`. Return their number."""
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.mkdir(CHANGES_DIRECTORY)
        for name, content in log.read_intact(sorted(log.list_changes())):
            archive.writestr(f"{CHANGES_DIRECTORY}/{name}", content)
        return len(archive.namelist()) - 1
