"""HTML serialisation. Audio and images are base64 in script elements that a browser does not execute."""

import hashlib
import posixpath
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Literal

from dpngram.report.entries import Clip
from dpngram.report.spectrograms import SpriteSheet

PageKind = Literal["static", "workbench"]  # the directories of `page/` that have an entry module

PAGE_END = "</html>\n"
IMPORT_STATEMENT = re.compile(r'^import (?:\{[^}]*\} from )?"(.*)";\n', re.MULTILINE)
STYLE_SHEETS = {"static": ["common/page.css"], "workbench": ["common/page.css", "workbench/workbench.css"]}
# The static page plays recordings through relative links, which a browser does not count as 'self' on disk.
SOURCE_DIRECTIVES = {"static": "media-src *", "workbench": "connect-src 'self'"}


def format_page_head(page_json: str, kind: PageKind = "static") -> str:
    """Return the HTML that precedes the clips and sprite sheets."""
    style, script = _load_code(kind)
    other_kind = "workbench" if kind == "static" else "static"
    html = re.sub(f"<!-- {other_kind} -->.*?<!-- end -->", "", _read_asset("page.html"), flags=re.DOTALL)
    policy = f'<meta http-equiv="Content-Security-Policy" content="{format_security_policy(kind)}">'
    return (
        html.replace("<!-- policy -->", policy).replace("<!-- style -->", f"<style>{style}</style>")
        + f'<script type="application/json" id="page-data">{page_json}</script>\n'
        + f'<script type="module">{script}</script>\n'
    )


@cache
def format_security_policy(kind: PageKind) -> str:
    """Return a content security policy that admits only the page's own style and script."""
    style, script = (b64encode(hashlib.sha256(code.encode()).digest()).decode() for code in _load_code(kind))
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; "
        f"{SOURCE_DIRECTIVES[kind]}; base-uri 'none'; form-action 'none'"
    )


@cache
def _load_code(kind: PageKind) -> tuple[str, str]:
    return "".join(map(_read_asset, STYLE_SHEETS[kind])), _bundle_modules(f"{kind}/main.js", set())


def _bundle_modules(path: str, included_paths: set[str]) -> str:
    """Return the module at `path` after those that it imports. They share one scope, so their names must differ."""
    if path in included_paths:
        return ""
    included_paths.add(path)
    source, directory = _read_asset(path), posixpath.dirname(path)
    dependencies = (posixpath.normpath(f"{directory}/{name}") for name in IMPORT_STATEMENT.findall(source))
    return "".join(_bundle_modules(dependency, included_paths) for dependency in dependencies) + re.sub(
        "(?m)^export ", "", IMPORT_STATEMENT.sub("", source)
    )


def _read_asset(path: str) -> str:
    return files(__package__).joinpath("page", *path.split("/")).read_text("utf-8")


def format_clip_element(key: str, clip: Clip) -> str:
    audio = b64encode(clip.ogg).decode()
    return f'<script type="audio/ogg" data-key="{key}" data-origin="{clip.origin:.4f}">{audio}</script>\n'


def format_sheet_element(sheet: SpriteSheet) -> str:
    rows, widths = (" ".join(map(str, numbers)) for numbers in (sheet.rows, sheet.widths))
    image = b64encode(sheet.jpeg).decode()
    return f'<script type="image/jpeg" data-rows="{rows}" data-widths="{widths}">{image}</script>\n'


def take_within_budget(elements: Iterable[str], byte_budget: float) -> Iterator[str]:
    """Yield the leading `elements` whose total length is at most `byte_budget`."""
    for element in elements:
        if (byte_budget := byte_budget - len(element)) < 0:
            return
        yield element
