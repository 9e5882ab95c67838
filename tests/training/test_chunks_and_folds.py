import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.corpus.sampling import seconds
from dellk.io.lists.data_dir import Utterance
from dellk.io.lists.experiment import write_experiment_lists
from dellk.training import chunks
from dellk.training.folds import assign_folds, fold_trials
from dellk.training.survey import Attribute, attributes_of
from support import write


def corpus(sessions, length, speakers=24):
    """Each session is cut into three segments that touch."""
    return [
        Utterance(f"s{s}-r{r}-{i}", f"{s}/{r}.wav", f"s{s}", f"s{s}-r{r}", "mf"[s % 2], i * length, (i + 1) * length)
        for s in range(speakers)
        for r in range(sessions)
        for i in range(3)
    ]


@given(st.integers(2, 4), st.integers(2, 40), st.integers(1, 9), st.integers(9, 60), st.integers(1, 4))
def test_fold_trials_are_like_the_real_ones_and_never_within_a_session(sessions, length, parts, enrol, count):
    sources = chunks.stretches(corpus(sessions, length))
    assert [seconds(clip) for clip in sources] == [3 * length] * 24 * sessions
    tests = {chunk.key: chunk for clip in sources for chunk in chunks.split(clip, parts)}
    assert [seconds(clip) for clip in tests.values()] == pytest.approx(
        [3 * length / parts] * parts * len(sources), abs=0.011
    )
    sexes = [Attribute({clip.speaker: clip.sex for clip in sources}, set())]
    models, fold_of = chunks.enrolments(sources, enrol, enrol * count), assign_folds(sources, 2, sexes)
    trials = fold_trials(models, list(tests.values()), fold_of, sexes)
    assert {is_target for _, _, is_target in trials} == {True, False}
    for name, key, is_target in trials:
        first, clip = models[name][0], tests[key]
        assert (first.speaker == clip.speaker) == is_target
        assert (fold_of[first.speaker], first.sex) == (fold_of[clip.speaker], clip.sex)
        assert clip.session not in {enrolled.session for enrolled in models[name]}
        assert (first.start, first.end) == (0, min(enrol, 3 * length))


def test_an_enrolment_has_as_much_speech_as_a_real_one():
    models = chunks.enrolments(corpus(4, 5), 5, 15)
    assert len(models) == 4 * 24 and {sum(map(seconds, clips)) for clips in models.values()} == {15}


@pytest.mark.parametrize(("values", "kept_together"), [(6, True), (2, False)])
def test_folds_are_even_and_keep_each_of_many_languages_together(values, kept_together):
    languages = {f"s{s}": f"language{s % values}" for s in range(24)}
    fold_of = assign_folds(corpus(2, 4), 3, [Attribute(languages, set())])
    assert [list(fold_of.values()).count(fold) for fold in range(3)] == [8, 8, 8]
    found = [{fold_of[s] for s in languages if languages[s] == name} for name in set(languages.values())]
    assert (max(map(len, found)) == 1) == kept_together


def test_speakers_are_set_apart_only_by_what_real_impostors_never_differ_in():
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
    age, sex, language = attributes_of("data", "lists")
    assert [age.sets_apart("s0", other) for other in ("s1", "s4", "s12")] == [False, False, True]
    assert [language.sets_apart("s0", other) for other in ("s1", "s4")] == [False, True]
    assert not sex.sets_apart("s0", "s1")
