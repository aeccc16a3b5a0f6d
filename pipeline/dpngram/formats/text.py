"""Text decoding and name escaping, which all the text formats share."""

import re
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote, unquote

from dpngram.errors import DpngramError

WHITESPACE = [character for character in map(chr, range(0x3001)) if character.isspace()]  # U+3000 is the last
ESCAPE_CODES = "|".join(quote(character)[1:] for character in ["%", *WHITESPACE])
ESCAPE_PATTERN = re.compile(rf"\s|%(?={ESCAPE_CODES})")
UNESCAPE_PATTERN = re.compile(f"%(?:{ESCAPE_CODES})")
INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape_name(name: str) -> str:
    """Percent-encode the whitespace in `name`, and each `%` that would be decoded as such an escape."""
    return ESCAPE_PATTERN.sub(lambda match: quote(match[0]), name)


def unescape_name(field: str) -> str:
    return UNESCAPE_PATTERN.sub(lambda match: unquote(match[0]), field) if "%" in field else field


def normalize_text(text: str) -> str:
    """Return `text` on one line, in NFC and with single spaces, so that equal text compares equal."""
    return " ".join(normalize("NFC", text).split())


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    """Return the text at `path`, without a byte-order mark and with normalized line endings."""
    try:
        return path.read_text(encoding)
    except FileNotFoundError as error:
        raise DpngramError(f"{path} does not exist") from error
    except UnicodeDecodeError as error:
        raise DpngramError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')") from error
