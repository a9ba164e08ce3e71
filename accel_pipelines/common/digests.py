"""Digests of files and of values. Stored files hold them, so they never change."""

import hashlib
from pathlib import Path


def checksum_of(file: Path) -> str:
    checksum = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            checksum.update(block)
    return checksum.hexdigest()


def digest(*texts: str, size: int = 16) -> bytes:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()[:size]


def digest_of(value: object) -> str:
    return digest(ascii(value), size=8).hex()
