"""Short digests of inputs and code."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@cache
def folder_digest(folder: Path) -> str:
    """Changes when any Python source under the folder does."""
    return digest(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py"))))


def code_digest(*folders: str) -> str:
    """The digest of some of this package's folders, such as "moments" and "models/moments"."""
    return digest("".join(folder_digest(PACKAGE / folder) for folder in folders).encode())
