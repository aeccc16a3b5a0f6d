"""The model that is learnt from the transcribed sentences. Its parts share one entry."""

from typing import NamedTuple

from dpngram.arrays.network import Network
from dpngram.asr.language_model import LanguageModel
from dpngram.asr.symbols import Vocabulary
from dpngram.asr.validation import Validation
from dpngram.storage.context import RunContext


class Model(NamedTuple):
    network: Network
    vocabulary: Vocabulary
    language_model: LanguageModel
    validation: Validation


def load_model(context: RunContext) -> Model:
    name = context.entries.asr_model
    return Model(
        context.read_entry(name, Network),
        context.read_entry(name, Vocabulary),
        context.read_entry(name, LanguageModel),
        context.read_entry(name, Validation),
    )
