"""A synthetic language for the sample's recordings: sentences, and precomputed features that speak them."""

import numpy as np
import soundfile

from dpngram.formats.intervals import Intervals

WORDS = [
    "mwána",
    "ngoo",
    "tsina",
    "\u0294eku",
    "bisi",
    "olémbo",
    "kaa",
    "dzue",
    "Ikoo",
    "posa",
    "yibu",
    "leke",
]
PLAIN_WORDS = [word.lower().replace("á", "a").replace("é", "e") for word in WORDS]
NEW_WORD = "bolika"  # in no transcribed sentence
FEATURE_RATE, FEATURE_WIDTH, SENTENCE_PERIOD = 50, 128, 3


def write_corpus(directory, recording_paths):
    """Write features/ and speech.vad for `recording_paths`. Return the sentences and the words, in seconds.

    Only the last recording has `NEW_WORD`.
    """
    rng = np.random.default_rng(0)
    means = {
        letter: rng.normal(size=FEATURE_WIDTH) for letter in sorted(set("".join([*PLAIN_WORDS, NEW_WORD])))
    }
    onset, sentences, words = rng.normal(size=FEATURE_WIDTH), [], []
    (directory / "features").mkdir()
    for path in recording_paths:
        vectors = 0.6 * rng.normal(size=(round(soundfile.info(path).duration * FEATURE_RATE), FEATURE_WIDTH))
        choices = [
            *zip(WORDS, PLAIN_WORDS, strict=True),
            *[(NEW_WORD, NEW_WORD)] * 3 * (path == recording_paths[-1]),
        ]
        for start in range(1, len(vectors) // FEATURE_RATE - 3, SENTENCE_PERIOD):
            row, spoken = (
                start * FEATURE_RATE,
                [choices[index] for index in rng.integers(len(choices), size=4)],
            )
            rare = "".join(rng.choice([*"blkmts"]) + rng.choice([*"aiou"]) for _ in range(2))
            spoken[0] = rare, rare  # so that the head learns letters, and not only whole words
            for spelling, letters in spoken:
                first = row
                vectors[row] += onset
                for letter in letters:
                    vectors[row : (row := row + rng.integers(3, 6))] += means[letter]
                words.append((path.stem, first / FEATURE_RATE, row / FEATURE_RATE, spelling))
            sentences.append((path.stem, start, row / FEATURE_RATE, " ".join(word for word, _ in spoken)))
        np.save(directory / "features" / f"{path.stem}.npy", vectors.astype(np.float32))
    (directory / "speech.vad").write_text(
        "".join(f"{name} {start} {end}\n" for name, start, end, _ in sentences)
    )
    return Intervals.from_rows(sentences), Intervals.from_rows(words)
