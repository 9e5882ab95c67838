"""Networks, on small ONNX models that are built here."""

import importlib.util
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.extractors.network.inputs import chunks, filter_banks
from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.stages import open_stage
from sounds import SOUNDS
from support import dellk, need, refused, scores_in, sh, write

RATE = 16000
BANKS, WAVEFORM = ["B", "T", 80], ["B", "T"]
RAW = ("--maker=waveform", "--sample-frequency=16000")
WESPEAKER = {"framework": "wespeaker", "sample_rate": RATE, "normalize_samples": 0}
SPEAKER_3D = WESPEAKER | {"framework": "3d-speaker", "normalize_samples": 1, "feature_normalize_type": "global-mean"}
NEMO = {"framework": "nemo", "sample_rate": RATE, "feat_dim": 80, "window_size_ms": 25, "window_stride_ms": 10}
NEMO |= {"window_type": "hann", "feature_normalize_type": "per_feature"}
TELEPHONE = {"framework": "wespeaker", "sample_rate": 8000}
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (80, 16)).astype(np.float32)
KERNEL = np.random.default_rng(1).normal(0, 0.1, (16, 1, 400)).astype(np.float32)
EMBED = "h = MatMul(x, weights) frames = Abs(h) y = ReduceMean<axes=[1], keepdims=0>(frames)"
CONVOLVE = "a = Constant<value_ints=[1]>() u = Unsqueeze(x, a) h = Conv<strides=[160]>(u, kernel) frames = Abs(h)"
POOL = CONVOLVE + " y = ReduceMean<axes=[2], keepdims=0>(frames)"


@pytest.fixture(autouse=True)
def extra(monkeypatch):
    for module in ("onnx", "onnxruntime", "kaldi_native_fbank", "huggingface_hub"):
        need(importlib.util.find_spec(module), f"{module} is not installed")
    monkeypatch.delenv("DELLK_PROVIDER", raising=False)


def model(nodes=EMBED, shape=BANKS, metadata=None, outputs=("y",), more_inputs="", path="net.onnx", **saving):
    import onnx

    signature = f"(float[{','.join(map(str, shape))}] x{more_inputs}) => ({','.join(f'float[] {n}' for n in outputs)})"
    built = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> net {signature} {{ {nodes} }}')
    for name, array in {"weights": WEIGHTS, "kernel": KERNEL}.items():
        built.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.helper.set_model_props(built, {key: str(value) for key, value in (metadata or {}).items()})
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(built, path, **saving)
    return path


def imported(source, *options, keep_pauses=True):
    dellk("import-network", f"--keep-pauses={str(keep_pauses).lower()}", *options, source, "net.network")
    return open_stage("net.network", Network).stage


def rejected(source, *options):
    return refused("import-network", *options, source, "net.network")


def buzz(seconds, rate=RATE):
    """Syllables of a gliding buzz and its breath, over faint noise."""
    time, random = np.arange(round(seconds * rate)) / rate, np.random.default_rng(0)
    saw = (120 * (time + 0.02 * np.sin(5 * time))) % 1 - 0.5 + random.normal(0, 0.02, len(time))
    return (0.4 * saw * np.sin(4 * np.pi * time) ** 4 + random.normal(0, 3e-4, len(time))).astype(np.float32)


def convolved(samples):
    return np.abs(np.lib.stride_tricks.sliding_window_view(samples.astype(float), 400)[::160] @ KERNEL[:, 0].T)


@pytest.mark.parametrize("metadata", [WESPEAKER, SPEAKER_3D, SPEAKER_3D | {"sample_rate": 8000}, NEMO])
def test_embeddings_are_sherpa_onnx_s(metadata):
    need(importlib.util.find_spec("sherpa_onnx"), "sherpa-onnx is not installed")
    import sherpa_onnx

    metadata, rate = metadata | {"output_dim": 16, "language": "none"}, metadata["sample_rate"]
    if metadata["framework"] == "nemo":
        nodes = """t = Transpose<perm=[0,2,1]>(x) h = MatMul(t, weights) frames = Abs(h) n = Cast<to=1>(length)
            a = Constant<value_ints=[1]>() logits = ReduceSum<keepdims=0>(frames, a) embs = Div(logits, n)"""
        path = model(nodes, ["B", 80, "T"], metadata, ("logits", "embs"), ", int64[B] length")
    else:
        path = model(metadata=metadata)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=path))
    stream, samples = extractor.create_stream(), buzz(2.345, rate=rate)
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    network = imported(path, "--maker=sherpa-onnx")
    np.testing.assert_allclose(network(samples, rate), extractor.compute(stream), rtol=2e-4)


@pytest.mark.parametrize(
    ("metadata", "window", "scale"), [(WESPEAKER, "hamming", 32768), (SPEAKER_3D, "povey", 1)], ids=["we", "3d"]
)
def test_makers_get_kaldi_s_filter_banks_as_in_their_training(kaldi, metadata, window, scale):
    soundfile.write("a.wav", buzz(2.345), RATE, "PCM_16")
    samples = soundfile.read("a.wav", dtype="float32")[0]
    options = f"--dither=0 --num-mel-bins=80 --window-type={window}"
    text = sh(f"echo a a.wav | compute-fbank-feats {options} scp:- ark,t:-").stdout
    banks = np.array(text.replace("]", "").split()[2:], float).reshape(-1, 80) + 2 * np.log(scale / 32768)
    banks = np.maximum(banks, np.log(np.finfo(np.float32).eps))
    expected = np.abs((banks - banks.mean(axis=0)) @ WEIGHTS).mean(axis=0)
    for network in imported(model(metadata=metadata)), imported(model(), "--maker", metadata["framework"]):
        np.testing.assert_allclose(filter_banks(samples * network.input.sample_scale, network.input), banks, atol=0.01)
        np.testing.assert_allclose(network(samples, RATE), expected, rtol=2e-4)


def test_waveform_networks_get_the_samples_as_they_are_or_standardised():
    samples, path = buzz(2), model(POOL, WAVEFORM)
    np.testing.assert_allclose(imported(path, *RAW)(samples, RATE), convolved(samples).mean(0), rtol=1e-4)
    expected = convolved((samples - samples.mean()) / samples.std()).mean(0)
    np.testing.assert_allclose(imported(path, "--maker=wav2vec2")(samples, RATE), expected, rtol=1e-4)


def test_a_frame_network_gives_a_row_a_frame_whichever_axis_is_time():
    samples = buzz(2)
    network = imported(model(CONVOLVE, WAVEFORM, outputs=["frames"]), *RAW)
    assert not network.gives_vectors
    np.testing.assert_allclose(network(samples, RATE), convolved(samples), atol=1e-5)
    network = imported(model(metadata=SPEAKER_3D, outputs=["y", "frames"]), "--output-name=frames")
    assert network(samples, RATE).shape == (198, 16)


def test_an_attention_mask_covers_all_the_samples():
    nodes = "m = Cast<to=1>(attention_mask) kept = Mul(x, m) " + POOL.replace("(x,", "(kept,")
    network = imported(model(nodes, WAVEFORM, more_inputs=", int64[B,T] attention_mask"), *RAW)
    np.testing.assert_allclose(network(buzz(2), RATE), convolved(buzz(2)).mean(0), rtol=1e-4)


def test_long_audio_is_the_mean_of_its_chunks_however_it_arrives_and_on_any_thread():
    network = imported(model(POOL, WAVEFORM), *RAW, "--chunk-seconds=2")
    samples = buzz(7) * np.linspace(0.3, 1, 7 * RATE, dtype=np.float32)
    parts = np.split(samples, [2 * RATE, 4 * RATE, 11 * RATE // 2])
    expected = sum(convolved(part).mean(0) * len(part) for part in parts) / len(samples)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda count: network.from_blocks(np.array_split(samples, count), RATE), [1, 7, 100]):
            np.testing.assert_allclose(found, expected, rtol=1e-4)


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(2, 15))
def test_chunks_lose_nothing_leave_no_scrap_and_read_little_ahead(sizes, most):
    samples, read, found = np.arange(sum(sizes)), [], []

    def blocks():
        for block in np.split(samples, np.cumsum(sizes, dtype=int)):
            assert sum(read) - sum(map(len, found)) <= 2 * most
            read.append(len(block))
            yield block

    for piece in chunks(blocks(), most):
        assert min(most // 2, len(samples)) <= len(piece) <= most
        found.append(piece)
    assert [value for piece in found for value in piece] == list(samples)


@pytest.mark.parametrize(
    ("built", "options", "message"),
    [
        ({}, (), "--maker wespeaker or --maker 3d-speaker"),
        ({}, ("--maker=sherpa-onnx",), "lacks sherpa-onnx's metadata"),
        ({}, RAW, "(any, any, 80), but waveform means (batch, samples)"),
        ({"nodes": POOL, "shape": WAVEFORM}, (), "--maker wav2vec2"),
        ({"nodes": POOL, "shape": WAVEFORM}, ("--maker=waveform",), "give --sample-frequency"),
        ({"nodes": POOL, "shape": WAVEFORM}, ("--maker=wespeaker",), "check --maker"),
        ({"shape": [4, "T", 80]}, ("--maker=wespeaker",), "the network fails on 1.98 s"),
        ({"metadata": WESPEAKER}, ("--maker=3d-speaker",), "its maker is wespeaker"),
        ({"metadata": WESPEAKER}, ("--sample-frequency=8000",), "takes 16000 Hz"),
        ({"metadata": WESPEAKER | {"sample_rate": "nan"}}, (), "sample_rate='nan'"),
        ({"metadata": WESPEAKER | {"feature_normalize_type": "pcen"}}, (), "feature_normalize_type='pcen'"),
        ({"metadata": WESPEAKER, "outputs": ["y", "frames"]}, (), "y, frames; pick one with --output-name"),
        ({"metadata": WESPEAKER}, ("--output-name=z",), "are y; pick"),
        ({"metadata": WESPEAKER, "more_inputs": ", float[B] wav_lens"}, (), "wav_lens as tensor(float)"),
        ({"metadata": WESPEAKER, "more_inputs": ", int64[B] sr"}, (), "sr as tensor(int64)"),
        ({"metadata": WESPEAKER, "nodes": "y = Log(x)"}, (), "NaN"),
        ({"metadata": WESPEAKER, "nodes": "y = ReduceMax(x)"}, (), "one vector, or one vector a frame"),
        ({"metadata": WESPEAKER, "nodes": "y = ReduceMax<axes=[0]>(weights)"}, (), "the same for different sounds"),
        ({"metadata": WESPEAKER, "nodes": "y = Unheard(x)"}, (), "cannot load the network"),
    ],
)
def test_what_would_need_a_guess_or_cannot_work_is_refused(built, options, message):
    assert message in rejected(model(**built), *options)


def test_files_that_are_not_networks_are_refused():
    whole = Path(model(metadata=WESPEAKER)).read_bytes()
    for content in (b"", whole[:3000], b"PK\3\4 a checkpoint"):
        assert "not a whole ONNX file" in rejected(write("bad.onnx", content))
    assert "git lfs pull" in rejected(write("bad.onnx", "version https://git-lfs.github.com/spec/v1\n"))
    assert "cannot read absent.onnx" in rejected("absent.onnx")
    assert "input" in refused("import-network", "net.onnx", "net.onnx")


def test_weights_in_other_files_are_packed():
    expected = imported(model(metadata=WESPEAKER))(buzz(2), RATE)
    path = model(metadata=WESPEAKER, path="split/net.onnx", save_as_external_data=True, location="net.onnx_data")
    assert "input" in refused("import-network", path, "split/net.onnx_data")
    dellk("import-network", "--keep-pauses", path, "packed.network")
    Path("split/net.onnx_data").unlink()
    np.testing.assert_array_equal(open_stage("packed.network", Network).stage(buzz(2), RATE), expected)
    assert "its weights cannot be read" in rejected(path)


def test_a_hub_repository_gives_its_one_network_or_the_named_one(monkeypatch):
    import huggingface_hub

    model(metadata=WESPEAKER, path="hub/a.onnx", save_as_external_data=True, location="a.onnx_data")

    def listing(repository, revision):
        if (repository, revision) not in [("lab/voices", None), ("lab/voices", "v2")]:
            raise OSError("404 Client Error\nand a page of advice")
        return sorted(path.name for path in Path("hub").iterdir())

    def download(repository, name, revision, local_dir):
        write(Path(local_dir, name), Path("hub", name).read_bytes())

    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert imported("hf://lab/voices").input.window_type == "hamming"
    model(metadata=SPEAKER_3D, path="hub/b.onnx")
    assert "a.onnx, b.onnx" in rejected("hf://lab/voices")
    assert imported("hf://lab/voices@v2/b.onnx").input.window_type == "povey"
    assert "(404 Client Error)" in rejected("hf://lab/other")
    assert "OWNER/NAME" in rejected("hf://voices")


def test_the_provider_is_chosen_at_run_time_and_never_replaced(monkeypatch):
    import onnxruntime

    network = imported(model(metadata=WESPEAKER))
    network.provider = "CPUExecutionProvider"
    with pytest.raises(DellkError, match=r"no provider 'abacus'.*cpu"):
        network.provider = "abacus"
    assert network.provider == "CPUExecutionProvider"
    monkeypatch.setenv("DELLK_PROVIDER", "abacus")
    with pytest.raises(DellkError, match="no provider 'abacus'"):
        open_stage("net.network", Network)
    monkeypatch.setenv("DELLK_PROVIDER", "cpu")
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: ["another"])
    assert "did not start" in rejected("net.onnx")


@pytest.mark.parametrize("module", ["onnx", "onnxruntime"])
def test_a_missing_extra_gives_the_install_command(monkeypatch, module):
    path = model(metadata=WESPEAKER)
    monkeypatch.setitem(sys.modules, module, None)
    assert "dellk[onnx]" in rejected(path)


def talk(seconds, random):
    return Voice.draw(random).speak(seconds, random).astype(np.float32)


def test_pauses_and_noise_reach_no_network_unless_they_are_kept(random):
    speech = talk(8, random)
    pause = (0.03 * speech.std() * random.standard_normal(70 * 8000)).astype(np.float32)
    paused = np.concatenate([pause, speech, pause[:80000]])
    frames = model(metadata=TELEPHONE, outputs=["frames"], path="frames.onnx")
    assert 780 < len(imported(frames, keep_pauses=False)(paused, 8000)) < 860
    assert len(imported(frames)(paused, 8000)) > 8790
    for keep_pauses in (False, True):
        network = imported(model(metadata=TELEPHONE), keep_pauses=keep_pauses)
        assert np.allclose(network(paused, 8000), network(speech, 8000), rtol=0.2) != keep_pauses


@pytest.mark.parametrize("sound", ["silence", "nothing", "an instant", "busy tone", "slowly swelling noise"])
def test_audio_without_speech_is_refused(sound, random):
    plain = {"silence": np.zeros(40000), "nothing": np.zeros(0), "an instant": talk(1, random)[4000:4030]}
    samples = plain[sound] if sound in plain else 0.1 * SOUNDS[sound](np.arange(40000) / 8000, random)
    with pytest.raises(DellkError, match="no speech"):
        imported(model(metadata=TELEPHONE), keep_pauses=False)(samples, 8000)


def test_audio_that_a_network_cannot_take_gives_a_message_and_no_number():
    banks, waveform = imported(model(metadata=WESPEAKER)), imported(model(POOL, WAVEFORM), *RAW)
    deviations = "h = MatMul(x, weights) s = ReduceL2<axes=[1], keepdims=0>(h) y = Log(s)"
    for network, samples, message in [
        (banks, np.zeros(RATE), "silent"),
        (banks, np.append(buzz(1), np.nan), "audio holds NaN"),
        (banks, buzz(0.01), "shorter than one frame"),
        (banks, buzz(0.03), "all zeros"),
        (waveform, buzz(0.01), "fails on 0.01 s of audio, which may be too short"),
        (imported(model(deviations, metadata=WESPEAKER)), buzz(0.03), "gives NaN, infinite or no values"),
    ]:
        with pytest.raises(DellkError, match=message):
            network(samples, RATE)


def test_audio_that_lacks_the_band_is_refused_unless_that_is_allowed(random):
    narrow, path = talk(4, random), model(metadata=WESPEAKER)
    strict, lenient = imported(path), imported(path, "--allow-upsample")
    for audio in (narrow, 8000), (resample_poly(narrow, 2, 1), RATE):
        with pytest.raises(DellkError, match=r"nothing above 4000 Hz.*--allow-upsample"):
            strict(*audio)
    np.testing.assert_allclose(lenient(narrow, 8000), lenient(*audio), rtol=0.01)


def test_a_network_verifies_with_no_corpus_as_the_commands_score(random):
    for name in "ab":
        soundfile.write(f"{name}.wav", talk(6, random), 8000)
    write("part/wav.scp", "a a.wav\nb b.wav\n")
    network = imported(model(metadata=TELEPHONE), keep_pauses=False)
    a, b = (network(*soundfile.read(f"{name}.wav")) for name in "ab")
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    dellk("extract-vectors", "--threads=2", "net.network", "part", "vectors.ark")
    dellk("score", "--scorer=cosine", "vectors.ark", "vectors.ark", "scores.txt")
    assert scores_in("scores.txt")["a", "b"] == pytest.approx(cosine, abs=1e-5)
    dellk("export", "net.network", "voices.dellk")
    Path("net.network").unlink()
    dellk("enroll", "voices.dellk", "a.wav", "a.speaker")
    verdict = json.loads(dellk("verify", "--json", "--threshold=0", "voices.dellk", "a.speaker", "b.wav").stdout)
    assert verdict["score"] == pytest.approx(cosine, abs=1e-5)


def test_the_kernels_count_a_frame_network_s_units(corpus):
    imported(model(metadata=TELEPHONE, outputs=["frames"]), keep_pauses=False)
    dellk("extract-vectors", "--limit=4", "net.network", corpus / "data/train", "feats.ark")
    dellk("train-ubm", "--num-gauss=8", "feats.ark", "ubm")
    dellk("accumulate-stats", "ubm", "feats.ark", "counts.ark")
    dellk("make-supervectors", "--kernel=eslr", "ubm", "counts.ark", "vectors.ark")
    feats, counts, vectors = (dict(read_table(f"{name}.ark")) for name in ("feats", "counts", "vectors"))
    assert len(feats) == 4
    for key, frames in feats.items():
        assert frames.shape[1] == 16 and vectors[key].shape == (8,)
        assert counts[key].sum() == pytest.approx(len(frames), rel=1e-3)
    assert "net.network" in refused("export", "net.network", "voices.dellk")
