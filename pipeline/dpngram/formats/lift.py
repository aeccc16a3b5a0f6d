"""Writes lexicons in LIFT 0.13, the version that FieldWorks and WeSay import."""

import re
import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from dpngram.errors import DpngramError
from dpngram.formats.text import INVALID_XML_CHARACTERS

AUDIO_DIRECTORY = "audio"  # beside the file; both programs look for clips there
LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*")
GUID_NAMESPACE = uuid.UUID("7c1e0b5e-58f4-4a53-9d0c-3f6a1b2d8e47")


class LexicalEntry(NamedTuple):
    word: str
    gloss: str
    note: str
    source: str  # the evidence for the word, in English
    clips: Mapping[str, str]  # captions by file name, the best first; the names need no escaping in a URL


def check_language_tag(tag: str, option: str) -> None:
    if not LANGUAGE_TAG.fullmatch(tag):
        raise DpngramError(f"{option} must be a language tag, such as en or qaa-x-mine, not {tag!r}")


def compute_guid(*names: str) -> str:
    """Return an id that depends only on `names`, so that importing a later export adds no duplicate entry."""
    return str(uuid.uuid5(GUID_NAMESPACE, ascii(names)))


def build_lift(entries: Iterable[LexicalEntry], language: str, gloss_language: str) -> ElementTree:
    root = Element("lift", version="0.13", producer="dpngram")
    audio_language = f"{language.partition('-')[0]}-Zxxx-x-audio"
    for word, gloss, note, source, clips in entries:
        guid = compute_guid(language, word)
        entry = SubElement(root, "entry", id=guid, guid=guid)
        add_text(headword := SubElement(entry, "lexical-unit"), language, word)
        # WeSay plays the file that an audio writing system names, and FieldWorks a pronunciation's media.
        for name in list(clips)[:1]:
            add_text(headword, audio_language, name)
        pronunciation = SubElement(entry, "pronunciation")
        for name, caption in clips.items():
            add_text(SubElement(SubElement(pronunciation, "media", href=name), "label"), "en", caption)
        sense = SubElement(entry, "sense", id=compute_guid(language, word, "sense"))
        if gloss:
            add_text(sense, gloss_language, gloss, "gloss")
        add_text(SubElement(sense, "note", type="source"), "en", source)
        if note:
            add_text(SubElement(entry, "note"), gloss_language, note)
    indent(root)
    return ElementTree(root)


def add_text(parent: Element, language: str, text: str, tag: str = "form") -> None:
    SubElement(SubElement(parent, tag, lang=language), "text").text = INVALID_XML_CHARACTERS.sub(" ", text)
