"""Networks, on small ONNX models that are built here."""

import copy
import hashlib
import importlib.util
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter, resample_poly, stft

from dellk.corpus.voices import Voice
from dellk.deploy.files import load_verifier
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.extractors.network.graph import Graph
from dellk.extractors.network.inputs import chunks, filter_banks
from dellk.extractors.network.probe import probe_samples
from dellk.extractors.network.speech import without_pauses
from dellk.io.kaldi.table_reader import read_table
from dellk.io.onnx_files import import_network
from dellk.io.store.stages import open_stage
from dellk.settings.network import InputSettings
from dellk.stage import State
from sounds import SOUNDS
from support import ROOT, dellk, need, refused, scores_in, sh, shared, write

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
NEMO_NODES = """t = Transpose<perm=[0,2,1]>(x) h = MatMul(t, weights) frames = Abs(h) n = Cast<to=1>(length)
    a = Constant<value_ints=[1]>() logits = ReduceSum<keepdims=0>(frames, a) embs = Div(logits, n)"""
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


def nemo_model(metadata=None, shape=("B", 80, "T")):
    return model(NEMO_NODES, shape, metadata, ("logits", "embs"), ", int64[B] length")


def cropping(start, end, nodes=EMBED, before=""):
    """The same nodes on a slice of the time axis."""
    limits = f"first = Constant<value_ints=[{start}]>() last = Constant<value_ints=[{end}]>()"
    cut = f"time = Constant<value_ints=[1]>() {before} cut = Slice({'centred' if before else 'x'}, first, last, time)"
    return f"{limits} {cut} {nodes.replace('(x,', '(cut,')}"


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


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
    path = nemo_model(metadata) if metadata["framework"] == "nemo" else model(metadata=metadata)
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


def library_banks(samples, settings):
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    framing, bands = options.frame_opts, options.mel_opts
    framing.samp_freq, framing.dither, framing.frame_length_ms = settings.sample_frequency, 0, settings.frame_length
    framing.window_type, framing.snip_edges = settings.window_type, settings.snip_edges
    framing.remove_dc_offset = settings.remove_dc_offset
    bands.num_bins, bands.is_librosa = settings.bands, settings.slaney
    bands.low_freq, bands.high_freq = settings.low_freq, settings.high_freq
    computer = kaldi_native_fbank.OnlineFbank(options)
    computer.accept_waveform(settings.sample_frequency, samples.tolist())
    computer.input_finished()
    return np.array([computer.get_frame(frame) for frame in range(computer.num_frames_ready)])


@given(
    st.builds(
        InputSettings,
        sample_frequency=st.sampled_from([8000.0, 16000.0, 22050.0]),
        bands=st.sampled_from([24, 40]),
        frame_length=st.sampled_from([20.0, 25.0, 32.0]),
        snip_edges=st.booleans(),
        window_type=st.sampled_from(["povey", "hamming", "hann", "hanning", "rectangular"]),
        remove_dc_offset=st.booleans(),
        low_freq=st.sampled_from([0.0, 20.0]),
        high_freq=st.sampled_from([0.0, -400.0]),
        slaney=st.booleans(),
    ),
    st.integers(800, 2000),
)
def test_filter_banks_are_kaldi_native_fbank_s(settings, length):
    samples = np.random.default_rng(length).normal(0.01, 0.1, length).astype(np.float32)
    np.testing.assert_allclose(filter_banks(samples, settings), library_banks(samples, settings), atol=0.01)


def test_frames_with_gaps_between_them_are_refused():
    with pytest.raises(DellkError, match="shorter than their shift"):
        filter_banks(buzz(1), InputSettings(frame_shift=30.0))


@pytest.mark.parametrize("metadata", [None, NEMO], ids=["NeMo's export", "sherpa-onnx's export"])
def test_nemo_s_networks_get_nemo_s_input_up_to_nyquist(metadata):
    import kaldi_native_fbank as library

    samples, bands, framing = buzz(2.345), library.MelBanksOptions(), library.FrameExtractionOptions()
    bands.num_bins, bands.is_librosa, bands.low_freq, bands.high_freq = 80, True, 0, 0
    bank = np.array(library.MelBanks(bands, framing, 1).get_matrix())
    window = np.pad(np.hanning(400), 56)
    emphasised = lfilter([1, -0.97], 1, samples)
    spectra = (
        stft(emphasised, window=window, nperseg=512, noverlap=352, boundary="even", padded=False)[2] * window.sum()
    )
    logs = np.log(bank @ np.abs(spectra) ** 2 + 2**-24).T
    expected = np.abs((logs - logs.mean(axis=0)) / (logs.std(axis=0, ddof=1) + 1e-5) @ WEIGHTS).mean(axis=0)
    np.testing.assert_allclose(imported(nemo_model(metadata))(samples, RATE), expected, rtol=1e-4)
    assert "its maker is nemo, not 3d-speaker" in rejected("net.onnx", "--maker=3d-speaker")


@pytest.mark.parametrize("lengths", [False, True])
def test_speechbrain_s_networks_get_the_features_that_speechbrain_computes(lengths):
    reference = np.load(ROOT / "tests/fixtures/speechbrain.npz")
    nodes = "whole = Mul(x, wav_lens) " + EMBED.replace("(x,", "(whole,") if lengths else EMBED
    network = imported(model(nodes, more_inputs=", float[B] wav_lens" if lengths else ""), "--maker=speechbrain")
    banks = filter_banks(reference["samples"] / np.float32(32768), network.input)
    np.testing.assert_allclose(banks - banks.mean(axis=0), reference["features"], atol=1e-3)
    expected = np.abs(reference["features"] @ WEIGHTS).mean(axis=0)
    np.testing.assert_allclose(network.embed(reference["samples"]), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "layer", ["BatchNormalization(c, ones, ones, shift, ones)", "Conv(c, mixing, shift)"], ids=["kept", "folded"]
)
def test_a_network_whose_batch_normalisation_never_saw_data_is_refused(layer, random):
    import onnx

    def with_means(means):
        nodes = "h = MatMul(x, weights) c = Transpose<perm=[0,2,1]>(h) shift = Identity(means)"
        built = onnx.load(model(f"{nodes} n = {layer} r = Relu(n) y = ReduceMean<axes=[2], keepdims=0>(r)"))
        for name, array in {"means": means, "ones": np.ones(16), "mixing": np.eye(16)[:, :, None]}.items():
            built.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
        return write("net.onnx", built.SerializeToString())

    assert "never been trained" in rejected(with_means(np.zeros(16)), "--maker=wespeaker")
    assert imported(with_means(random.normal(0, 0.1, 16)), "--maker=wespeaker").output.dim == 16


def test_a_network_that_gives_every_sound_a_cosine_of_one_is_refused():
    nodes = EMBED.replace("y =", "e =") + " bias = Constant<value=float {100}>() y = Add(e, bias)"
    assert "load the trained weights" in rejected(model(nodes, metadata=WESPEAKER))


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda verifier: pickle.loads(pickle.dumps(verifier))])
def test_a_verifier_with_a_network_can_be_copied_to_another_process(copied, random):
    imported(model(metadata=TELEPHONE))
    verifier, takes = load_verifier("net.network"), [(talk(4, random), 8000) for _ in range(2)]
    expected = verifier.compare(*takes, 0.5).score
    assert copied(verifier).compare(*takes, 0.5).score == expected


def test_cuda_s_libraries_are_loaded_before_its_session_starts(monkeypatch):
    import onnxruntime

    calls, start = [], onnxruntime.InferenceSession

    def session(content, options, providers, **_):
        calls.append(providers[0])
        return start(content, options, providers=["CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    with pytest.raises(DellkError, match="did not start"):
        Graph(Path(model()).read_bytes(), "cuda")
    assert calls == ["preload", "CUDAExecutionProvider"]


def test_nemo_s_speakernet_gets_its_shorter_frames():
    nodes = "n = Cast<to=1>(length) a = Abs(x) m = ReduceMean<axes=[2], keepdims=0>(a) y = Mul(m, n)"
    settings = imported(model(nodes, ["B", 64, "T"], more_inputs=", int64[B] length")).input
    assert (settings.nemo, settings.bands, settings.frame_length) == (True, 64, 20)


@pytest.mark.parametrize("maker", ["3d-speaker", "wespeaker", "nemo"])
@pytest.mark.parametrize("gain", [2**-30, 2**-15, 0.01, 2**15])
def test_the_level_makes_no_difference(maker, gain):
    network = import_network(nemo_model() if maker == "nemo" else model(), maker)
    samples = buzz(2) + np.random.default_rng(1).normal(0, 0.01, 2 * RATE)
    np.testing.assert_allclose(network.embed(gain * samples), network.embed(samples), rtol=0.02)


@pytest.mark.parametrize(
    ("built", "max_seconds"),
    [
        ({"nodes": cropping(0, 300)}, 3),
        ({"nodes": cropping(0, 2000)}, 20),
        ({"nodes": cropping(-300, 10**6)}, 3),
        ({"nodes": cropping(0, 300, before="m = ReduceMean<axes=[1]>(x) centred = Sub(x, m)")}, 3),
        ({"nodes": cropping(0, 300, "h = MatMul(x, weights) y = ReduceL2<axes=[1], keepdims=0>(h)")}, 3),
        ({"nodes": cropping(0, 48000, POOL), "shape": WAVEFORM}, 3),
        ({"shape": [1, 200, 80]}, 2),
        ({"nodes": POOL, "shape": [1, 48000]}, 3),
    ],
    ids=["start", "long start", "end", "normalised first", "variances", "waveform", "fixed", "fixed waveform"],
)
def test_an_export_that_takes_only_a_few_seconds_is_run_in_chunks(built, max_seconds):
    network = imported(model(**built), *(RAW if len(built.get("shape", BANKS)) == 2 else ["--maker=3d-speaker"]))
    assert 0.85 < network.input.max_steps / network.input.steps_per_second / max_seconds < 1.01
    samples = buzz(25)
    plain = network.embed(samples)
    for second in 0, 12, 24:
        changed = samples.copy()
        changed[second * RATE :][:RATE] = np.random.default_rng(0).normal(0, 0.1, RATE)
        assert not np.allclose(network.embed(changed), plain, rtol=1e-3)


def test_an_export_of_fixed_length_gives_what_the_dynamic_one_gives():
    dynamic, fixed = (imported(model(POOL, shape), *RAW) for shape in (WAVEFORM, [1, 2 * RATE]))
    assert dynamic.input.max_steps == 0
    for seconds in 1, 2, 6:
        np.testing.assert_allclose(fixed.embed(buzz(seconds)), dynamic.embed(buzz(seconds)), rtol=0.02)


def test_a_runtime_that_computes_the_network_differently_is_refused(monkeypatch):
    import onnxruntime

    network, run = imported(model(metadata=WESPEAKER)), onnxruntime.InferenceSession.run
    stored = network.probe

    def skew(amount):
        factors = 1 + amount * np.cos(np.arange(16))
        monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [run(*given)[0] * factors])

    skew(0.002)  # as a GPU's rounding
    np.testing.assert_array_equal(open_stage("net.network", Network).stage.probe, stored)
    skew(0.1)
    soundfile.write("a.wav", buzz(2), RATE)
    error = refused("extract-vectors", "net.network", write("wav.scp", "a a.wav"), "vectors.ark")
    assert f"ONNX Runtime {onnxruntime.__version__}" in error and "computes this network differently" in error
    with pytest.raises(DellkError, match="differently"):
        network.provider = "cpu"


def test_a_runtime_that_pools_wrongly_cannot_import_a_network_that_pools(monkeypatch):
    monkeypatch.setattr("onnxruntime.__version__", "1.28.0")
    assert "1.29 or later" in rejected(model(gated_layer(1), metadata=SPEAKER_3D))
    assert imported(model(metadata=SPEAKER_3D)).gives_vectors


def test_the_probe_s_sound_is_the_one_that_stored_networks_were_imported_with():
    np.testing.assert_allclose(
        probe_samples(RATE)[1000::9000], [-0.055827, -0.157246, -0.042478, -0.001896, -0.013116], atol=1e-6
    )


def test_a_network_that_0_2_0_stored_keeps_its_pauses_setting_and_its_fingerprint():
    new = import_network(model(metadata=WESPEAKER))
    settings = new.state().settings
    del settings["input"]["speechbrain"]
    del settings["input"]["nemo"], settings["input"]["max_steps"], settings["listening"]["max_pause"]
    state = State(settings, {"onnx": new.state().arrays["onnx"]})
    old = Network.from_state(state)
    assert old.fingerprint == state.fingerprint != new.fingerprint
    assert not old.listening.max_pause
    np.testing.assert_array_equal(old.probe, new.probe)


def test_the_fingerprint_follows_the_results_and_not_the_band_check():
    path = model()
    plain = import_network(Path(path), "wespeaker")
    assert imported(path, "--maker=wespeaker", "--allow-upsample", keep_pauses=False).fingerprint == plain.fingerprint
    others = [import_network(path, "3d-speaker"), import_network(path, "wespeaker", keep_pauses=True)]
    others.append(import_network(model(EMBED.replace("Abs", "Relu")), "wespeaker"))
    assert len({network.fingerprint for network in [plain, *others]}) == 4


def gated_layer(kernel):
    """The gate of a CAM++ layer as PyTorch exports it, whose convolutions may have another `kernel`."""
    values = ",".join(f"{value:.3f}" for value in np.random.default_rng(0).normal(0, 0.5, 256 * kernel))
    pads = f"<pads=[{kernel // 2},{kernel // 2}]>"
    return f"""
        w = Constant<value=float[16,16,{kernel}] {{{values}}}>() h = MatMul(x, weights) f = Transpose<perm=[0,2,1]>(h)
        zero = Constant<value_ints=[0]>() two = Constant<value_ints=[2]>() three = Constant<value_ints=[3]>()
        repeats = Constant<value_ints=[1,1,1,100]>() flat = Constant<value_ints=[0,0,-1]>()
        shape = Shape(f) count = Gather(shape, two) mean = ReduceMean<axes=[2]>(f)
        pooled = AveragePool<ceil_mode=1, kernel_shape=[100], strides=[100]>(f) u = Unsqueeze(pooled, three)
        e = Expand(u, repeats) r = Reshape(e, flat) s = Slice(r, zero, count, two) context = Add(mean, s)
        c = Conv{pads}(context, w) positive = Relu(c) d = Conv{pads}(positive, w) gate = Sigmoid(d)
        gated = Mul(f, gate) y = ReduceMean<axes=[2], keepdims=0>(gated)"""


@pytest.mark.parametrize(("kernel", "is_rewritten"), [(1, True), (3, False)])
def test_a_graph_is_rewritten_only_where_that_changes_no_result(kernel, is_rewritten):
    network = imported(model(gated_layer(kernel), metadata=SPEAKER_3D))
    original = Network(Graph(Path("net.onnx").read_bytes()), network.input, network.output, network.listening)
    assert (b"dellk/average" in network.graph.content) == is_rewritten
    for seconds in 0.5, 1.015, 1.025, 7.3:
        np.testing.assert_allclose(network.embed(buzz(seconds)), original.embed(buzz(seconds)), rtol=1e-3, atol=1e-5)


def test_telemetry_is_off_before_onnx_runtime_loads(tmp_path):
    script = """if True:
        import os, sys
        def watch(event, details):
            if event == "import" and details[0].startswith("onnxruntime.") and not os.getenv("ORT_DISABLE_TELEMETRY"):
                os._exit(9)
        sys.addaudithook(watch)
        from dellk.io.onnx_files import import_network
        import_network("net.onnx")
        print(os.environ["ORT_DISABLE_TELEMETRY"], "onnxruntime" in sys.modules)"""
    model(metadata=WESPEAKER)
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1 True\n"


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
def test_chunks_lose_nothing_leave_no_scrap_and_read_little_ahead(sizes, max_length):
    samples, read, found = np.arange(sum(sizes)), [], []

    def blocks():
        for block in np.split(samples, np.cumsum(sizes, dtype=int)):
            assert sum(read) - sum(map(len, found)) <= 2 * max_length
            read.append(len(block))
            yield block

    for chunk in chunks(blocks(), max_length):
        assert min(max_length // 2, len(samples)) <= len(chunk) <= max_length
        found.append(chunk)
    assert [value for chunk in found for value in chunk] == list(samples)


@pytest.mark.parametrize(
    ("built", "options", "message"),
    [
        ({}, (), "Give --maker with the toolkit that trained it"),
        ({}, ("--maker=sherpa-onnx",), "lacks sherpa-onnx's metadata"),
        ({}, RAW, "(any, any, 80), but waveform means (batch, samples)"),
        ({"nodes": POOL, "shape": WAVEFORM}, (), "the toolkit that trained it"),
        ({"nodes": POOL, "shape": WAVEFORM}, ("--maker=waveform",), "give --sample-frequency"),
        ({"nodes": POOL, "shape": WAVEFORM}, ("--maker=wespeaker",), "check --maker"),
        ({"shape": [4, "T", 80]}, ("--maker=wespeaker",), "the network fails on 1.98 s"),
        ({"nodes": cropping(0, 50)}, ("--maker=wespeaker",), "ignores part of its input"),
        ({"nodes": "y = ReduceMax<axes=[2]>(x)", "shape": ["B", 80, "T"]}, (), "the toolkit that trained it"),
        ({"metadata": WESPEAKER}, ("--maker=3d-speaker",), "its maker is wespeaker"),
        ({"metadata": WESPEAKER}, ("--sample-frequency=8000",), "takes 16000 Hz"),
        ({"metadata": WESPEAKER | {"sample_rate": "nan"}}, (), "sample_rate='nan'"),
        ({"metadata": WESPEAKER | {"feature_normalize_type": "pcen"}}, (), "feature_normalize_type='pcen'"),
        ({"metadata": WESPEAKER, "outputs": ["y", "frames"]}, (), "y, frames; pick one with --output-name"),
        ({"metadata": WESPEAKER}, ("--output-name=z",), "are y; pick"),
        ({"metadata": WESPEAKER, "more_inputs": ", float[B] gain"}, (), "gain as tensor(float)"),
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
    assert "input" in refused("import-network", "--overwrite", path, "split/net.onnx_data")
    dellk("import-network", "--keep-pauses", path, "packed.network")
    Path("split/net.onnx_data").unlink()
    np.testing.assert_array_equal(open_stage("packed.network", Network).stage(buzz(2), RATE), expected)
    assert "its weights cannot be read" in rejected(path)


@pytest.fixture
def hub_cache(monkeypatch, tmp_path):
    """The hub is offline. Calling this puts a folder into its cache as a revision of lab/voices."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    repository = tmp_path / "cache/models--lab--voices"

    def add(folder, revision):
        commit = hashlib.sha1(revision.encode()).hexdigest()
        write(repository / "refs" / revision, commit)
        for number, path in enumerate(filter(Path.is_file, Path(folder).rglob("*"))):
            link = repository / "snapshots" / commit / path.relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(write(repository / f"blobs/{commit}{number}", path.read_bytes()))

    return add


def test_hub_addresses_are_read_as_the_hub_s_library_reads_them(hub_cache):
    Path("hub").mkdir()
    expected = imported(model(metadata=WESPEAKER)).probe
    model(metadata=WESPEAKER, path="hub/onnx/a.onnx", save_as_external_data=True, location="weights.bin")
    hub_cache("hub", "main")
    for address in "hf://lab/voices", "hf://lab/voices/onnx", "hf://lab/voices@main/onnx/a.onnx":
        np.testing.assert_array_equal(imported(address).probe, expected)
    model(metadata=SPEAKER_3D, path="hub/b.onnx")
    hub_cache("hub", "refs/pr/1")
    assert "b.onnx, onnx/a.onnx" in rejected("hf://lab/voices@refs/pr/1")
    for address in "hf://lab/voices@refs/pr/1/b.onnx", "hf://lab/voices@refs%2Fpr%2F1/b.onnx":
        assert imported(address).input.window_type == "povey"
    pinned = hashlib.sha1(b"refs/pr/1").hexdigest()
    assert imported(f"hf://lab/voices@{pinned}/b.onnx").input.window_type == "povey"
    for address in "hf://lab/other", "hf://lab/voices/b.onnx", "hf://voices":
        assert "OWNER/NAME" in rejected(address)


def test_the_one_network_of_a_repository_is_found_online_too(hub_cache, monkeypatch):
    import huggingface_hub

    model(metadata=WESPEAKER, path="hub/a.onnx")
    hub_cache("hub", "v2")
    listings = {"v2": ["README.md", "a.onnx"], None: ["README.md", "a.pt"]}
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repo_id, repo_type, revision: listings[revision])
    assert imported("hf://lab/voices@v2").input.window_type == "hamming"
    assert "has no .onnx file" in rejected("hf://lab/voices")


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


def test_only_long_stretches_without_speech_are_cut(random):
    network, speech = import_network(model(metadata=TELEPHONE)), talk(3, random)

    def with_pauses(seconds):
        pause = (0.01 * speech.std() * random.standard_normal(round(seconds * 8000))).astype(np.float32)
        return np.concatenate([pause, speech, pause, speech, pause])

    clip = with_pauses(2)
    np.testing.assert_array_equal(network(clip, 8000), network.embed(clip))
    assert len(next(without_pauses([with_pauses(9)[:64000]], 8000, network.listening.max_pause))) == 64000
    kept = np.concatenate(list(without_pauses([with_pauses(5)], 8000, network.listening.max_pause)))
    assert 5.5 < len(kept) / 8000 < 7.2


@pytest.mark.parametrize("sound", ["silence", "nothing", "busy tone", "slowly swelling noise"])
def test_audio_without_speech_is_refused(sound, random):
    plain = {"silence": np.zeros(40000), "nothing": np.zeros(0)}
    samples = plain[sound] if sound in plain else 0.1 * SOUNDS[sound](np.arange(80000) / 8000, random)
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
    dellk("extract-vectors", "--threads=2", "net.network", "part", "vectors.ark")
    dellk("score", "--scorer=cosine", "vectors.ark", "vectors.ark", "scores.txt")
    assert scores_in("scores.txt")["a", "b"] == pytest.approx(cosine(a, b), abs=1e-5)
    dellk("export", "net.network", "voices.dellk")
    Path("net.network").unlink()
    dellk("enroll", "voices.dellk", "a.wav", "a.speaker")
    verdict = json.loads(dellk("verify", "--json", "--threshold=0", "voices.dellk", "a.speaker", "b.wav").stdout)
    assert verdict["score"] == pytest.approx(cosine(a, b), abs=1e-5)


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


@pytest.fixture(scope="module")
def campplus():
    if not os.environ.get("DELLK_CAMPPLUS"):
        pytest.skip("DELLK_CAMPPLUS does not name CAM++'s .onnx file")
    return import_network(os.environ["DELLK_CAMPPLUS"], "3d-speaker")


def test_campplus_gives_the_embeddings_of_its_makers_pipeline(campplus):
    import onnxruntime

    session = onnxruntime.InferenceSession(os.environ["DELLK_CAMPPLUS"])
    assert b"dellk/average" in campplus.graph.content and not campplus.input.max_steps
    for path in sorted((shared("voice16k") / "audio").glob("*/*.opus"))[::700]:
        samples = soundfile.read(path, dtype="float32")[0]
        banks = library_banks(samples, InputSettings()).astype(np.float32)
        expected = session.run(None, {"feature": (banks - banks.mean(axis=0))[None]})[0][0]
        assert cosine(campplus(samples, RATE), expected) > (0.9999 if samples.std() > 0.02 else 0.99)


def test_campplus_is_not_misled_by_a_faint_level_or_by_music(campplus):
    faint, hold = (soundfile.read(shared("faults") / name)[0] for name in ("faint_a.wav", "hold_a.flac"))
    assert cosine(campplus(faint, RATE), campplus(32768 * faint, RATE)) > 0.99
    speech = campplus(hold[15 * RATE :], RATE)
    assert cosine(campplus(hold, RATE), speech) > 0.99
    assert cosine(campplus.embed(hold), speech) < 0.9
