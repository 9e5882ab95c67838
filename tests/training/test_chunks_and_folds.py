from hypothesis import given
from hypothesis import strategies as st

from dellk.corpus.sampling import seconds
from dellk.io.lists.data_dir import Utterance
from dellk.io.lists.experiment import write_experiment_lists
from dellk.training import chunks
from dellk.training.folds import assign_folds, fold_trials
from dellk.training.survey import Attribute, TrialShape, shared_attributes
from support import write


def corpus(sessions, length, speakers=24):
    """Each session is cut into three segments that touch."""
    return [
        Utterance(f"s{s}-r{r}-{i}", f"{s}/{r}.wav", f"s{s}", f"s{s}-r{r}", "mf"[s % 2], i * length, (i + 1) * length)
        for s in range(speakers)
        for r in range(sessions)
        for i in range(3)
    ]


@given(st.integers(2, 4), st.integers(2, 40), st.integers(6, 20), st.integers(2, 60), st.integers(1, 4))
def test_fold_trials_are_like_the_real_ones_and_never_within_a_session(sessions, length, test, enrol, count):
    sources, shape = chunks.stretches(corpus(sessions, length)), TrialShape([test], [[enrol] * count])
    assert [seconds(clip) for clip in sources] == [3 * length] * 24 * sessions
    tests = {clip.key: clip for clip in chunks.like_tests(sources, shape)}
    assert all(min(0.6 * test, 3 * length) - 0.01 <= seconds(clip) <= 1.2 * test for clip in tests.values())
    sexes = [Attribute("spk2gender", {clip.speaker: clip.sex for clip in sources}, False)]
    models, fold_of = chunks.enrolments(sources, shape), assign_folds(sources, 2, sexes)
    trials = fold_trials(models, list(tests.values()), fold_of, sexes)
    assert {is_target for _, _, is_target in trials} == {True, False}
    for name, key, is_target in trials:
        first, clip = models[name][0], tests[key]
        assert (first.speaker == clip.speaker) == is_target
        assert (fold_of[first.speaker], first.sex) == (fold_of[clip.speaker], clip.sex)
        assert clip.session not in {enrolled.session for enrolled in models[name]}
        assert 0 <= first.start < first.end <= 3 * length and seconds(first) <= 1.2 * enrol + 0.01


def test_longer_chunks_hold_the_speech_that_short_ones_cannot():
    sources, shape = chunks.stretches(corpus(2, 40, speakers=8)), TrialShape([2], [[60]])
    tests, longer = chunks.training_chunks(sources, shape, 128)
    assert [seconds(clip) for clip in tests + longer] == [2] * 64 + [30] * 64
    assert not chunks.training_chunks(sources, shape, 1000)[1]


def test_folds_hold_out_whole_languages_when_the_evaluation_has_other_ones():
    clips, languages = corpus(2, 4), {f"s{s}": f"language{s // 4}" for s in range(24)}
    for is_unseen in (True, False):
        fold_of = assign_folds(clips, 3, [Attribute("spk2lang", languages, is_unseen)])
        assert [list(fold_of.values()).count(fold) for fold in range(3)] == [8, 8, 8]
        found = [{fold_of[s] for s in languages if languages[s] == name} for name in set(languages.values())]
        assert (max(map(len, found)) == 1) == is_unseen


def test_only_the_attributes_that_real_impostors_share_are_found():
    for part, first in (("train", 0), ("test", 100)):
        speakers = range(first, first + 24)
        write(f"data/{part}/wav.scp", "".join(f"u{s}-{i} {s}-{i}.wav\n" for s in speakers for i in range(2)))
        write(f"data/{part}/utt2spk", "".join(f"u{s}-{i} s{s}\n" for s in speakers for i in range(2)))
        write(f"data/{part}/spk2lang", "".join(f"s{s} language{s // 4}\n" for s in speakers))
        write(f"data/{part}/spk2gender", "".join(f"s{s} {'mf'[s % 2]}\n" for s in speakers))
        write(f"data/{part}/spk2age", "".join(f"s{s} {s % 4 + (6 if s % 100 < 12 else 30)}\n" for s in speakers))
        write(f"data/{part}/spk2notes", "".join(f"s{s} any free text\n" for s in speakers))
    pairs = [(a, b) for a in speakers for b in speakers if a // 4 == b // 4]
    write("data/trials", "".join(f"{int(a == b)} u{a}-0 u{b}-1\n" for a, b in pairs))
    write_experiment_lists("data", "lists")
    age, language = shared_attributes("data", "lists")
    assert (age.name, age.is_unseen, language.name, language.is_unseen) == ("spk2age", False, "spk2lang", True)
    assert list(age.values.values()) == [age.values["s0"]] * 12 + [age.values["s23"]] * 12 != [age.values["s0"]] * 24
