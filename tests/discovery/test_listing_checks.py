import pytest

import dpngram
from dpngram import DpngramError
from dpngram.discovery.request import build_request


@pytest.fixture
def audio_directory(tmp_path):
    """Files that cannot be decoded."""
    for name in ("north/story", "south/story", "south/song"):
        (path := tmp_path / "audio" / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"RIFF" * 100)
    return tmp_path / "audio"


@pytest.mark.parametrize("function", [dpngram.discover, dpngram.estimate])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"corpus_a": ["north", "west"]}, "is called 'west'"),
        ({"corpus_a": "audio"}, "corpus B is empty"),
        ({"speakers": "different"}, "needs speakers, and 'north/story' has none"),
    ],
)
def test_an_invalid_restriction_is_refused_before_decoding(
    audio_directory, tmp_path, function, arguments, message
):
    with pytest.raises(DpngramError, match=message):
        function(audio_directory, tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["north", "song", "south/story", "story"])
def test_a_name_that_a_recording_may_get_is_accepted(audio_directory, name):
    assert build_request(audio_directory, None, {"corpus_a": name}).options.settings.matches.corpus_a == name


def test_speakers_come_from_a_list(audio_directory):
    (path := audio_directory / "list.csv").write_text(
        "path,speaker\nnorth/story.wav,Ann\nsouth/song.wav,Ben\n"
    )
    assert build_request(path, None, {"corpus_a": "Ann"}).options.settings.matches.is_restricted
    with pytest.raises(DpngramError, match="is called 'Zoe'"):
        build_request(path, None, {"corpus_a": "Zoe"})
