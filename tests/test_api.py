"""Every name of the API, with input as researchers hold it and with input that is wrong."""

import contextlib
import copy
import dataclasses
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import soundfile
from matplotlib.figure import Figure
from scipy.io import wavfile

import dellk
import support
from dellk import DellkError
from dellk.corpus.voices import Voice
from support import toy_network, write

# Only dellk makes these, or reads them from files.
RESULTS = (
    "Adaptation DellkError Embedding Gmm Identification RankTable SparseVector Speaker Subsystem Trials Ubm Verdict"
)
SETTINGS = [name for name in dir(dellk) if name.endswith("Settings")]
SLOW = {"adapt": 2, "train": 2}  # with the number of arguments that they need; other tests run them

# Each call names values of the fixture `given`. A dot leads to a method.
CALLS = {
    "Background": "vectors directions",
    "Codebooks.extract": "utterances",
    "Cosine.enroll": "enrolments",
    "Cosine.score": "vectors vectors",
    "Enrolment": "vectors",
    "FeatureMap.__call__": "counts",
    "FrontEnd.__call__": "samples rate",
    "Fusion.__call__": "scores",
    "Gallery.enroll": "name recordings",
    "Gallery.identify": "audio threshold",
    "GmmUbm.score": "gmm_models utterances",
    "GramSolver.train": "positives",
    "IvectorExtractor.extract": "utterances",
    "Nap.__call__": "vectors",
    "Network.__call__": "samples rate",
    "Normaliser.__call__": "Cosine vectors vectors",
    "Plda.enroll": "enrolments",
    "Plda.score": "vectors vectors",
    "Pooling.extract": "utterances",
    "Projection.__call__": "vectors",
    "Quality": "seconds",
    "Supervectors.extract": "utterances",
    "Svm": "cohort directions",
    "Svm.enroll": "enrolments",
    "Verifier.compare": "audio audio threshold",
    "Verifier.enroll": "recordings",
    "Verifier.verify": "speaker audio threshold",
    "adapt_plda": "Plda vectors",
    "evaluate": "scores labels",
    "import_network": "onnx_path maker",
    "load_speaker": "speaker_path",
    "load_stage": "network_path",
    "load_ubm": "ubm_path",
    "load_verifier": "network_path",
    "plot_bayes_error": "scores labels axes",
    "plot_calibration": "scores labels axes",
    "plot_det": "scores labels axes",
    "plot_histograms": "scores labels axes",
    "quality_measures": "quality quality",
    "read_audio": "wav_path",
    "read_data": "data_path",
    "read_enrolments": "utt2spk_path",
    "read_scores": "scores_path key_path",
    "read_table": "table_path",
    "read_trials": "key_path",
    "save_speaker": "new_path speaker",
    "save_stage": "new_path Plda",
    "save_ubm": "new_path ubm",
    "save_verifier": "new_path Verifier",
    "score": "svm_models vectors",
    "score_trials": "key_path by_key",
    "t_norm": "vectors cohort",
    "train_codebooks": "frames codebook_settings",
    "train_fusion": "scores labels",
    "train_ivectors": "ubm statistics ivector_settings",
    "train_nap": "vectors speakers rank",
    "train_plda": "vectors speakers",
    "train_projection": "vectors speakers projection_settings",
    "train_ubm": "frames ubm_settings",
    "utterance_statistics": "ubm utterances",
    "write_report": "scores_path key_path new_path",
    "write_scores": "new_path scored",
    "write_table": "new_path by_key",
}


class Tensor:
    """What PyTorch's and JAX's arrays have in common."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.array, dtype)

    def __iter__(self):
        return map(Tensor, self.array) if self.array.ndim > 1 else iter(self.array)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    random, folder, it = np.random.default_rng(0), tmp_path_factory.mktemp("api"), SimpleNamespace()
    it.speakers = np.repeat(list("abcdef"), 4)
    it.vectors = (np.repeat(random.normal(size=(6, 5)), 4, axis=0) + 0.8 * random.normal(size=(24, 5))).astype("f4")
    it.cohort, it.enrolments = random.normal(size=(30, 5)).astype("f4"), it.vectors.reshape(6, 4, 5)
    it.by_key = {f"u{number:02d}": vector for number, vector in enumerate(it.vectors)}
    it.utterances = random.normal(size=(8, 150, 4)).astype("f4")
    it.frames, it.seconds = np.vstack(it.utterances), np.arange(1.0, 4)
    it.samples = Voice.draw(random).speak(4, random).astype("f4")
    it.rate, it.rank, it.threshold, it.name, it.maker = 8000, 2, 0.5, "Ann", "3d-speaker"
    it.audio, it.axes, it.quality = (it.samples, 8000), Figure().add_subplot(), dellk.Quality(it.seconds)
    it.recordings = [it.audio]
    it.ubm_settings, it.ivector_settings = dellk.UbmSettings(num_gauss=4), dellk.IvectorSettings(ivector_dim=2)
    it.projection_settings = dellk.ProjectionSettings(lda_dim=3)
    it.codebook_settings = dellk.ExtractorSettings(kind="codebooks", num_gauss=4, codebooks=2, columns=2)

    it.ubm = dellk.train_ubm(it.frames, it.ubm_settings)
    it.counts = np.array(dellk.utterance_statistics(it.ubm, it.utterances))
    it.statistics = np.array(dellk.utterance_statistics(it.ubm, it.utterances, first_order=True))
    it.directions = dellk.train_nap(it.vectors, it.speakers, 2)
    it.Cosine, it.Pooling, it.FrontEnd, it.Fusion = dellk.Cosine(), dellk.Pooling(), dellk.FrontEnd(), dellk.Fusion([2])
    it.Codebooks = dellk.train_codebooks(it.frames, it.codebook_settings)
    it.FeatureMap, it.Supervectors = (
        dellk.FeatureMap({"kernel": "eslr"}, it.ubm),
        dellk.Supervectors(it.ubm, {"kernel": "eslr"}),
    )
    it.GmmUbm, it.Svm, it.Normaliser = dellk.GmmUbm(it.ubm), dellk.Svm(it.cohort), dellk.Normaliser(it.cohort)
    it.GramSolver, it.positives = dellk.GramSolver(dellk.Background(it.cohort)), [dellk.Enrolment(it.vectors[:2])]
    it.IvectorExtractor = dellk.train_ivectors(it.ubm, it.statistics, it.ivector_settings)
    it.Nap, it.Plda = dellk.Nap(it.directions, np.zeros(5, "f4")), dellk.train_plda(it.vectors, it.speakers)
    it.Projection = dellk.train_projection(it.vectors, it.speakers)
    it.gmm_models, it.svm_models = it.GmmUbm.enroll(it.utterances[:2, None]), it.Svm.enroll(it.enrolments)

    for name in "onnx speaker network ubm scores key table wav data".split():
        setattr(it, f"{name}_path", str(folder / name))
    it.new_path, it.utt2spk_path = "new", write(folder / "data/utt2spk", "a Ann\n")
    write(folder / "data/wav.scp", f"a {it.wav_path}\n")
    soundfile.write(it.wav_path, it.samples, 8000, format="WAV")
    toy_network(it.onnx_path)
    it.Network = dellk.import_network(it.onnx_path, it.maker, allow_upsample=True)
    dellk.save_stage(it.network_path, it.Network)
    it.Verifier = dellk.load_verifier(it.network_path)
    it.speaker = it.Verifier.enroll(it.recordings)
    dellk.save_speaker(it.speaker_path, it.speaker)
    dellk.save_ubm(it.ubm_path, it.ubm)
    dellk.write_table(it.table_path, it.by_key)
    it.rows = [(f"u{a:02d}", f"u{b:02d}", a // 4 == b // 4) for a in range(24) for b in range(a)]
    write(it.key_path, "".join(f"{a} {b} {'target' if same else 'nontarget'}\n" for a, b, same in it.rows))
    it.scored = dellk.score_trials(it.key_path, it.by_key)
    it.scores, it.labels = it.scored.scores, it.scored.is_target
    dellk.write_scores(it.scores_path, it.scored)
    return it


def called(name, arguments, given):
    """What the call returns or writes, as plain data."""
    owner, _, method = name.partition(".")
    if name.startswith("plot"):
        given.axes.clear()
    for path in Path().iterdir():
        path.unlink()
    if owner == "Gallery":
        with dellk.Gallery("gallery", given.Verifier) as gallery:
            if method == "identify":
                gallery.enroll("Ben", given.recordings)
            return plain([getattr(gallery, method)(*arguments), gallery.speakers()])
    function = getattr(getattr(given, owner), method) if method else getattr(dellk, name)
    result = function(*arguments)
    return Path("new").stat().st_size if result is None else plain(result)


def plain(result):
    """All the numbers in it, with a number for each text."""
    if hasattr(result, "figure"):
        return plain([result.lines[-1].get_xydata(), result.get_xlim()])
    if hasattr(result, "state"):
        return plain(result.state())
    if isinstance(result, dict):
        return plain(list(result.items()))
    if hasattr(result, "__dict__") and not isinstance(result, type):
        return plain([] if callable(result) else vars(result))
    if isinstance(result, np.ndarray):
        return result.ravel()[:1000].tolist()
    if isinstance(result, list | tuple) or hasattr(result, "__next__"):
        return [value for item in result for value in plain(item)]
    return [result if isinstance(result, int | float | np.number) else hash(repr(result)) % 100]


def held_as(form, name, value):
    if name.endswith("_path"):
        return Path(value)
    if name.endswith("_settings"):
        return dataclasses.asdict(value)
    if isinstance(value, np.ndarray):
        return form(value)
    if isinstance(value, dict):
        return {key: form(item) for key, item in value.items()}
    if name == "audio":
        return value[1], form(value[0])
    return value


def test_the_table_has_every_name():
    assert {name.partition(".")[0] for name in CALLS} | {*RESULTS.split(), *SETTINGS, *SLOW} == set(dir(dellk))


@pytest.mark.parametrize("name", CALLS)
def test_lists_tensors_columns_paths_and_dictionaries_give_what_arrays_give(name, given):
    values = [(word, getattr(given, word)) for word in CALLS[name].split()]
    expected = called(name, [value for _, value in values], given)
    for form in [Tensor] if CALLS[name].partition(" ")[0].endswith("_path") else [np.ndarray.tolist, Tensor, pl.Series]:
        found = called(name, [held_as(form, word, value) for word, value in values], given)
        if (name, form) != ("write_table", np.ndarray.tolist):  # Python's floats have 64 bits
            assert found == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
def test_wrong_input_raises_nothing_but_dellk_s_error(name, given):
    words = CALLS[name].split()
    for place, word in enumerate(words):
        arguments = [getattr(given, each) for each in words]
        right = arguments[place]
        if word == "axes":
            continue
        arguments[place] = object()
        with pytest.raises(DellkError, match="does not fit; give "):
            called(name, arguments, given)
        wrong = [None, [], {}, [[1, 2], [3]], ["a", "b"], {"a": "b"}, np.zeros((0, 5))]
        if word != "new_path" and name != "write_report":
            wrong += ["absent", -1, 0, float("nan")]
        if isinstance(right, np.ndarray):
            wrong += [right[:-1], right[0], right[None], right[..., :2], right.T]
        for arguments[place] in wrong:
            with contextlib.suppress(DellkError):  # some of these are right for some calls
                called(name, arguments, given)


@pytest.mark.parametrize("name", [*SETTINGS, *SLOW])
def test_settings_and_long_jobs_refuse_wrong_input_at_once(name):
    with pytest.raises(DellkError, match="does not fit; give "):
        if name in SLOW:
            getattr(dellk, name)(*[object()] * SLOW[name])
        else:
            getattr(dellk, name)(**{dataclasses.fields(getattr(dellk, name))[0].name: [1]})


@pytest.mark.parametrize(
    "labels", [[1, 1, 0, 0, 0], [1.0, 1, 0, 0, 0], ["target", "Target", "nontarget", "imp", "nontarget"]]
)
def test_labels_may_be_numbers_or_words_and_costs_a_preset_s_name(labels):
    figures = dellk.evaluate([4, 2, 3, 1, 0], pl.Series(labels, strict=False), costs="voxceleb")
    assert (figures["targets"], figures["min_dcf"], figures["min_dcf_x100"]) == pytest.approx((2, 0.5, 0.5))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda it: dellk.evaluate([1, 0], [1, -1]), "is_target of evaluate: .* 1 or 0"),
        (lambda it: dellk.evaluate(it.scores), "scores and their labels"),
        (lambda it: dellk.evaluate(it.scores, it.labels, "voxseleb"), "choose one of sre06"),
        (lambda it: dellk.evaluate(it.scores, it.labels, bootstrap=10), "resamples speakers"),
        (lambda it: dellk.evaluate(it.scores, it.labels, settings={"bootstrap": 10}), "resamples speakers"),
        (lambda it: dellk.train_fusion(it.scores[1:], it.labels), "one label a score"),
        (lambda it: dellk.t_norm(it.vectors, it.cohort[:1]), "two or more speakers"),
        (lambda it: dellk.train_nap(it.vectors, it.speakers, -1), "--rank"),
        (lambda it: dellk.utterance_statistics(it.ubm, it.frames), "a list in which each item is a matrix"),
        (lambda it: dellk.train_fusion([np.nan, 1], [0, 1]), "NaN"),
        (lambda it: dellk.train_plda(it.by_key, it.speakers), "one vector in each row"),
        (lambda it: dellk.score_trials([(1, "u00", "u01")], it.by_key), r"\(model, test, label\)"),
        (lambda it: dellk.score_trials(it.rows, it.vectors), "from ids to arrays"),
        (lambda it: dellk.write_table("new", it.vectors), r"the pair \(text, an array"),
        (lambda it: dellk.write_table("new", {"a": [2**40]}), "cannot use these arguments"),
        (lambda it: it.Verifier.enroll(it.wav_path), "give a list"),
        (lambda it: it.Verifier.embed(it.samples), r"the pair \(an array of numbers, a number\)"),
        (lambda it: it.Verifier.embed((np.ones((8000, 2)), 8000)), "one channel"),
    ],
)
def test_a_refusal_says_what_to_give(call, remedy, given):
    with pytest.raises(DellkError, match=remedy):
        call(given)
    assert not list(Path().iterdir())


def test_pairs_are_scored_from_embeddings_however_they_are_kept(given):
    units = given.vectors / np.linalg.norm(given.vectors, axis=1, keepdims=True)
    expected = (units @ units.T)[np.tril_indices(24, -1)]
    np.savez("all.npz", **given.by_key)
    pairs = [row[:2] for row in given.rows]
    for embeddings in "all.npz", np.load("all.npz"), given.table_path, given.by_key.items():
        for trials in pairs, iter(pairs), pl.DataFrame(given.rows, orient="row"), given.rows:
            scored = dellk.score_trials(trials, embeddings)
            assert list(scored) == pairs
            np.testing.assert_allclose(scored.scores, expected, atol=1e-6)
    assert scored.is_target.tolist() == [same for _, _, same in given.rows]


def test_intervals_and_the_report_are_those_of_the_commands(given):
    files = given.scores_path, given.key_path
    printed = json.loads(support.dellk("eval", "--json", "--bootstrap=50", *files).stdout)
    for figures in dellk.evaluate(given.scored, bootstrap=50), dellk.evaluate(given.scored, settings={"bootstrap": 50}):
        assert figures["eer_interval"] == pytest.approx(printed["eer_interval"])
        assert figures["eer_interval"][0] < figures["eer"] < figures["eer_interval"][1]
    support.dellk("report", "--costs=voxceleb", *files, "command.html")
    dellk.write_report(*files, "python.html", costs="voxceleb")
    assert Path("python.html").read_text() == Path("command.html").read_text()


def test_one_system_is_calibrated_without_a_list_around_it(given):
    fusion = dellk.train_fusion(given.scores, given.labels)
    assert fusion == dellk.train_fusion([given.scores], given.labels)
    np.testing.assert_allclose(fusion(given.scores), fusion.weights[0] * given.scores + fusion.offset, atol=1e-5)


def test_audio_is_taken_as_scipy_and_torchaudio_give_it_and_from_an_open_file(given):
    samples, rate = dellk.read_audio(given.wav_path)
    with open(given.wav_path, "rb") as file:
        for audio in wavfile.read(given.wav_path), (Tensor(samples[None]), rate), file:
            assert given.Verifier.compare(given.wav_path, audio, 0.5).system_score == pytest.approx(1, abs=1e-6)


def test_a_table_keeps_integers_as_integers():
    dellk.write_table("ark", [("ids", np.array([2**24 + 1, 3])), (7, [0.1, 2]), ("rows", [[2**24 + 1]])])
    found = dict(dellk.read_table("ark"))
    assert found["ids"].dtype == np.int32
    assert [found[key].tolist() for key in ("ids", "7", "rows")] == [[2**24 + 1, 3], [0.1, 2], [[2**24 + 1]]]


def test_scipy_s_older_sparse_matrices_multiply_as_arrays_do(given):
    found = given.Cosine.score(given.vectors, scipy.sparse.coo_matrix(given.vectors))
    np.testing.assert_allclose(found, given.Cosine.score(given.vectors, given.vectors), atol=1e-6)


def test_functions_and_stages_can_be_sent_to_a_pool(given):
    assert pickle.loads(pickle.dumps(dellk.read_audio)) is dellk.read_audio
    for sent in pickle.loads(pickle.dumps(given.Plda.score)), copy.deepcopy(given.Plda).score:
        np.testing.assert_array_equal(
            sent(given.vectors, given.vectors), given.Plda.score(given.vectors, given.vectors)
        )
