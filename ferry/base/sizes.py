"""Refusing a file that declares far more than it holds, before any of that is read."""

import os
import zipfile
from typing import BinaryIO

from ferry.base.errors import FerryError

ALWAYS_SMALL = 100_000_000
"""Bytes."""
MOST_EXPANSION = 200


def require_plausible(subject: str, declared: int, stored: int) -> None:
    """Both are in bytes."""
    if declared > max(ALWAYS_SMALL, MOST_EXPANSION * stored):
        raise FerryError(
            f"{subject} would expand from {stored:,} bytes to {declared:,}, past the limit of {MOST_EXPANSION} times. "
            "If the file is sound, save it without compression."
        )


def checked_archive(file: BinaryIO) -> BinaryIO:
    """Check the members of a zip file, such as .npz or PyTorch's, and return it. Any other file passes."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            require_plausible("It", sum(member.file_size for member in archive.infolist()), file.seek(0, os.SEEK_END))
    file.seek(0)
    return file
