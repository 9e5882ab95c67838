from hypothesis import given
from hypothesis import strategies as st

from dellk.corpus import pieces
from dellk.corpus.protocol import Clip


def corpus(recordings, seconds):
    """Eight speakers, whose recordings are cut into three segments that touch."""
    return [
        Clip(f"s{s}-r{r}-{i}", f"s{s}", f"s{s}-r{r}", f"{s}/{r}.wav", "mf"[s % 2], i * seconds, (i + 1) * seconds)
        for s in range(8)
        for r in range(recordings)
        for i in range(3)
    ]


@given(st.integers(2, 6), st.integers(2, 40), st.integers(2, 20), st.integers(2, 60), st.integers(1, 4))
def test_held_out_trials_are_like_the_real_ones_and_never_within_a_recording(recordings, seconds, test, enrol, count):
    sources, demands = pieces.stretches(corpus(recordings, seconds)), pieces.Demands([test], [[enrol] * count], True)
    assert [pieces.seconds(clip) for clip in sources] == [3 * seconds] * 8 * recordings
    tests = {clip.key: clip for clip in pieces.test_pieces(sources, demands)}
    assert all(min(0.6 * test, 3 * seconds) - 0.01 <= pieces.seconds(clip) <= 1.2 * test for clip in tests.values())
    models, fold_of = pieces.enrolments(sources, demands), pieces.assign_folds(sources, 2)
    trials = pieces.held_out_trials(models, list(tests.values()), fold_of, demands)
    assert {is_target for _, _, is_target in trials} == {True, False}
    for name, key, is_target in trials:
        first, clip = models[name][0], tests[key]
        assert (first.speaker == clip.speaker) == is_target
        assert (fold_of[first.speaker], first.sex) == (fold_of[clip.speaker], clip.sex)
        assert clip.recording not in {own.recording for own in models[name]}
        assert 0 <= first.start < first.end <= 3 * seconds and pieces.seconds(first) <= 1.2 * enrol + 0.01


def test_longer_pieces_hold_the_speech_that_short_ones_cannot():
    sources, demands = pieces.stretches(corpus(2, 40)), pieces.Demands([2], [[60]], False)
    tests, longer = pieces.training_pieces(sources, demands, 128)
    assert [pieces.seconds(clip) for clip in tests + longer] == [2] * 64 + [30] * 64
    assert not pieces.training_pieces(sources, demands, 1000)[1]
