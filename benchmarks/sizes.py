"""Decoding speed by format, and a worker's peak memory on one very long recording and on many tiny ones.

python benchmarks/sizes.py SET decoding|long|tiny

SET contains audio/. The long and tiny corpora contain only `--speech` minutes of searchable speech,
since matching would otherwise take most of the time.
"""

import argparse
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import soundfile
from distributed import Client

import dpngram
from dpngram.recordings.decoding.audio import read_chunks
from dpngram.recordings.inputs.input_files import list_audio

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.recordings import SAMPLE_RATE, encode_media, load_audio, write_audio

LONG_RECORDING_HOURS, TINY_FILE_COUNT = 5, 50_000
FORMATS = {
    "16-kHz.wav": write_audio,
    "16-kHz.flac": write_audio,
    "16-kHz.opus": lambda path, samples: encode_media(path, samples, "libopus", bit_rate=24_000),
    "48-kHz-stereo-24-bit.wav": lambda path, samples: write_audio(
        path, np.outer(samples, [1, 0.8]), 48_000, "PCM_24"
    ),
    "44-kHz-stereo.mp3": lambda path, samples: encode_media(
        path, np.outer(samples, [1, 0.8]), "libmp3lame", 44_100, 96_000
    ),
    "44-kHz.m4a": lambda path, samples: encode_media(path, samples, "aac", 44_100, 64_000),
}


def measure_decoding(speech, directory):
    for name, write_file in FORMATS.items():
        path = write_file(directory / name, speech[: 60 * SAMPLE_RATE])
        load_audio(path)
        start_time = time.process_time()
        seconds = sum(len(load_audio(path)) for _ in range(3)) / SAMPLE_RATE
        print(f"{name:26}{seconds / (time.process_time() - start_time):7.0f} times real time")


def measure_long_recording(speech, directory):
    noise = np.random.default_rng(0).normal(0, 3e-4, 60 * SAMPLE_RATE)
    with soundfile.SoundFile(directory / "long.wav", "w", SAMPLE_RATE, 1) as file:
        for excerpt in np.array_split(speech, 60 * LONG_RECORDING_HOURS):
            file.write(np.concatenate([excerpt, noise[len(excerpt) :]]))
    measure_discovery(directory)


def measure_tiny_files(speech, directory):
    """Measure discovery on sentences of 2 s, with fragments of 0.2 s to make up `TINY_FILE_COUNT` files."""
    sentences = np.array_split(speech, len(speech) // (2 * SAMPLE_RATE))
    starts = np.random.default_rng(0).choice(
        len(speech) - SAMPLE_RATE, TINY_FILE_COUNT - len(sentences), replace=False
    )
    fragments = (speech[start : start + SAMPLE_RATE // 5][::-1] for start in starts)
    for index, samples in enumerate([*sentences, *fragments]):
        write_audio(directory / f"{index // 1000}" / f"{index % 1000}.wav", samples)
    measure_discovery(directory)


def get_process_usage():
    """Return this process's CPU seconds and peak resident megabytes. Linux only."""
    status = Path("/proc/self/status").read_text().splitlines()
    peak = next(line for line in status if line.startswith("VmHWM"))
    return round(sum(psutil.Process().cpu_times()[:2])), int(peak.split()[1]) // 1024


def measure_discovery(directory):
    with Client(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        cpu_seconds_before, _ = get_process_usage()
        summary = dpngram.discover(directory, directory / "run", client=client, device="cpu").summary
        [worker] = client.run(get_process_usage).values()
    print({key: summary[key] for key in ("recordings", "audio_seconds", "speech_seconds", "terms")})
    print(
        f"{len(summary['copies'])} copies, {sum(1 for _ in (directory / 'run').rglob('*'))} files in the run"
    )
    print(
        "worker: {} CPU s, {} MB at most".format(*worker),
        f"; client: {get_process_usage()[0] - cpu_seconds_before} CPU s",
        sep="",
    )


CASES = {"decoding": measure_decoding, "long": measure_long_recording, "tiny": measure_tiny_files}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--speech", type=int, default=10, help="minutes")
    options = parser.parse_args()
    chunks = (chunk for path in list_audio([options.set / "audio"]).files.path for chunk in read_chunks(path))
    with tempfile.TemporaryDirectory() as directory:
        CASES[options.case](np.concatenate(list(islice(chunks, 30 * options.speech))), Path(directory))
