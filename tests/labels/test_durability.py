"""No label is lost, and none moves to other sound, whatever happens to the run and its audio."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dpngram
from dpngram.labels import actions
from dpngram.labels.edits import Span
from dpngram.labels.history import list_history, list_orphans
from dpngram.labels.rows import format_audio_fields, format_stamp
from support.copies import load_speech_interval
from support.recordings import encode_media, write_audio

SECONDS = 14
TOLERANCE = 0.03  # seconds
# A server that labels one span with new words until it is killed. It reports each word that is stored.
WRITER = """
import itertools, sys, dpngram
from dpngram.labels import actions
state = dpngram.Run.open(sys.argv[1]).open_labels()
for count in itertools.count():
    actions.label_span(state, (sys.argv[2], float(sys.argv[3]), float(sys.argv[4])), f"killed{count}")
    print(count, flush=True)
"""


class Corpus:
    """Audio files that hold the sounds "market" and "school", and a model of what is labelled in those."""

    def __init__(self, directory, cluster_options, seed=0):
        self.audio, self.path, self.options = directory / "audio", directory / "run", cluster_options
        self.rng, self.files, self.offsets = random.Random(seed), {}, {}
        self.words, self.struck, self.history = {}, set(), []  # keys are a sound, a start and an end in it
        for sound in ("market", "school"):
            self.write_sound(sound)
        self.discover()

    def discover(self, **options):
        self.run = dpngram.discover(self.audio, self.path, **options, **self.options)
        names = dict(zip(self.run.recordings.path, self.run.recordings.name, strict=True))
        self.names = {sound: names[str(path)] for sound, path in self.files.items()}
        self.tabs = [self.run.open_labels(), self.run.open_labels()]

    def write_sound(self, sound, stem=None, trimmed=0, prefix=(), is_lossy=False):
        self.remove_sound(sound)
        samples = np.r_[prefix, load_speech_interval(trimmed, SECONDS, sound)]
        path = self.audio / f"{stem or sound}.{'opus' if is_lossy else 'wav'}"
        self.files[sound] = (
            encode_media(path, samples, "libopus", 48_000) if is_lossy else write_audio(path, samples)
        )
        self.offsets[sound] = len(prefix) / 16_000 - trimmed

    def remove_sound(self, sound):
        if sound in self.files:
            self.files.pop(sound).unlink()

    def get_span(self, key):
        sound, start, end = key
        return Span(self.names[sound], start + self.offsets[sound], end + self.offsets[sound])

    def choose_key(self):
        start = self.rng.randrange(2, SECONDS - 1)
        return self.rng.choice(sorted(self.files)), start, start + 0.6

    def act(self):
        """Perform a random action in a random tab, and update the model."""
        state, key, word = self.rng.choice(self.tabs), self.choose_key(), f"w{self.rng.randrange(6)}"
        kind, before = (
            self.rng.choice(["span"] * 3 + ["term", "strike", "undo"]),
            (dict(self.words), set(self.struck)),
        )
        state.refresh()
        unlabelled = sorted(set(state.view.active.term.tolist()) - state.view.label_by_term.keys())
        if kind == "undo" and self.history:
            change, (self.words, self.struck) = self.history.pop()
            actions.undo(state, change)
        elif kind == "term" and unlabelled:
            self.history.append((actions.label_term(state, self.rng.choice(unlabelled), word), before))
        elif kind == "strike":
            self.history.append((actions.strike(state, self.get_span(key)), before))
            self.words.pop(key, None)
            self.struck.add(key)
        else:
            self.history.append((actions.label_span(state, self.get_span(key), word), before))
            self.words[key] = word
            self.struck.discard(key)

    def kill_writer(self):
        key = self.choose_key()
        command = [sys.executable, "-c", WRITER, self.path, *map(str, self.get_span(key))]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for _ in range(self.rng.randint(2, 6)):
                line = process.stdout.readline()
            process.kill()
            acknowledged = int((line + process.stdout.read()).split()[-1])
        [word] = {word for word in self.run.open_labels().view.confirmed.label if word.startswith("killed")}
        assert word in (f"killed{acknowledged}", f"killed{acknowledged + 1}")
        self.words[key] = word
        self.struck.discard(key)
        self.history.clear()

    def check(self):
        state, terms = self.run.open_labels(), self.run.terms()
        confirmed = sorted(row[1:4] + row[6:7] for row in terms[terms.status == "confirmed"].rows())
        expected = sorted(
            (*self.get_span(key), word) for key, word in self.words.items() if key[0] in self.files
        )
        assert len(confirmed) == len(expected) and not state.corrupt
        for row, expected_row in zip(confirmed, expected, strict=True):
            assert row == pytest.approx(expected_row, abs=TOLERANCE)
        for name, start, end in (self.get_span(key) for key in self.struck if key[0] in self.files):
            distances = np.maximum(abs(terms.start - start), abs(terms.end - end))
            assert (distances[terms.recording == name] > TOLERANCE).all()
        gone = {word for key, word in self.words.items() if key[0] not in self.files}
        assert gone <= set(list_orphans(state).text)


@pytest.mark.parametrize("seed", [0])
def test_no_label_is_lost_or_moved_to_other_sound(cluster_options, tmp_path, seed):
    corpus = Corpus(tmp_path, cluster_options, seed)
    rng, other_speech = corpus.rng, load_speech_interval(0, 20, "journey")

    def replace_with_other_speech():
        path = corpus.files["school"]
        corpus.remove_sound("school")
        write_audio(path.with_suffix(".wav"), other_speech[-SECONDS * 16_000 // 2 :])
        corpus.discover()
        corpus.check()
        corpus.write_sound("school", "returned", trimmed=0.5)

    def continue_in_another_run():
        source, corpus.path = corpus.path, tmp_path / "second"
        corpus.discover(from_run=source, reset=True)
        shutil.rmtree(source)

    events = [
        lambda: corpus.write_sound("market", prefix=np.zeros(rng.randrange(16_000, 48_000))),
        lambda: corpus.write_sound("market", "renamed", trimmed=rng.randrange(1, 20) / 10, is_lossy=True),
        lambda: corpus.write_sound("school", "longer", prefix=other_speech[: rng.randrange(32_000, 64_000)]),
        lambda: write_audio(corpus.audio / "added.wav", load_speech_interval(20, 30)),
        replace_with_other_speech,
        continue_in_another_run,
    ]
    rng.shuffle(events)
    for index, event in enumerate(events):
        for _ in range(10):
            corpus.act()
        if index == 1:
            corpus.kill_writer()
        corpus.check()
        event()
        corpus.discover(settings={"terms.threshold": rng.uniform(2, 4)} if index % 2 else {})
        corpus.check()
    assert len(corpus.words) > 5


def test_labels_made_before_an_edit_of_the_audio_arrive_after_it(cluster_options, tmp_path):
    corpus = Corpus(tmp_path, cluster_options)
    plain, page, stale_tab = tmp_path / "labels.csv", tmp_path / "page.csv", corpus.tabs[0]
    plain.write_text("recording,start,end,label\nmarket,2,2.6,dog\nmarket,12,12.6,cow\n")
    corpus.run.add_labels(plain)
    stamp = format_stamp(
        stale_tab.run_id, format_audio_fields(corpus.run.recordings)[0], 10**15, 4, 4.6, "page"
    )
    page.write_text(f"recording,start,end,label,stamp\nmarket,4,4.6,page,{stamp}\n")
    stale_tab.preload()

    corpus.write_sound("market", trimmed=1.9)
    corpus.discover(labels=page)
    actions.label_span(stale_tab, Span("market", 6, 6.6), "tab")
    plain.write_text(plain.read_text().replace("dog", "cat"))
    corpus.run.add_labels(plain)
    words = {2: "cat", 4: "page", 6: "tab", 12: "cow"}
    corpus.words = {("market", start, start + 0.6): word for start, word in words.items()}
    corpus.check()


def test_files_that_arrive_after_the_old_audio_is_deleted_follow_its_sound(cluster_options, tmp_path):
    corpus = Corpus(tmp_path, cluster_options)
    plain, page, recordings = tmp_path / "labels.csv", tmp_path / "page.csv", corpus.run.recordings
    plain.write_text("recording,start,end,label\nmarket,8,8.6,dog\n")
    os.utime(plain, (10**9, 10**9))
    rows = [("market", 4, "page"), ("market", 0.5, "trimmed"), ("school", 6, "renamed")]
    with page.open("w") as stream:
        print("recording,start,end,label,stamp", file=stream)
        for name, start, word in rows:
            [audio] = recordings.id[recordings.name == name]
            stamp = format_stamp(corpus.tabs[0].run_id, f"{audio:016x}", 10**15, start, start + 0.6, word)
            print(name, start, start + 0.6, word, stamp, sep=",", file=stream)

    corpus.write_sound("market", trimmed=1.905)
    corpus.write_sound("school", is_lossy=True)
    corpus.discover()
    corpus.write_sound("school", "longer", prefix=load_speech_interval(0, 3, "journey"))
    corpus.discover()
    for path in (plain, page):
        corpus.run.add_labels(path)
    words = {("market", 8): "dog", ("market", 4): "page", ("school", 6): "renamed"}
    corpus.words = {(sound, start, start + 0.6): word for (sound, start), word in words.items()}
    corpus.check()
    assert set(list_orphans(corpus.run.open_labels()).text) == {"trimmed"}

    plain.touch()
    corpus.write_sound("market", prefix=np.zeros(16_000))
    corpus.discover(labels=plain)
    corpus.check()

    state = corpus.run.open_labels()
    actions.undo(state, list_history(state, word="dog").change[0])
    confirmed = corpus.run.add_labels(plain).view.confirmed
    assert confirmed.start[confirmed.label == "dog"].tolist() == [8]


def test_a_job_that_stops_early_applies_a_word_list_to_the_last_terms(run, sample_directory, cluster_options):
    actions.label_term(run.open_labels(), 0, "dgo")
    path = Path(run.path).with_name("words.csv")
    path.write_text(
        "term,count,recording,start,end,label\n0,3,{},{},{},dog".format(*next(run.terms().rows())[1:4])
    )
    dpngram.discover(sample_directory, run.path, labels=path, until="recordings", **cluster_options)
    assert run.open_labels().view.label_by_term == {0: "dog"}
