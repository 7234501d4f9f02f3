"""Files as text."""

from pathlib import Path

lazy import charset_normalizer

from cpc.errors import CpcError, require

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(content: bytes, source: object) -> str:
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0)
    # Its ranking can put Windows-1252 above valid UTF-8, which turns one symbol into three letters.
    match = max(matches, key=lambda match: match.encoding != "cp1252" and "\0" not in str(match), default=None)
    if match is None or "\0" in str(match):
        raise CpcError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return match.encoding


def read_text(path: Path, limit: int = 1_000_000) -> str:
    """A small settings file as text."""
    require(path.is_file(), f"{path}: no such file.")
    require(path.stat().st_size <= limit, f"{path} is larger than the limit of {limit:,} bytes for this kind of file.")
    content = path.read_bytes()
    return content.decode(encoding_of(content, path)).lstrip("\ufeff")
