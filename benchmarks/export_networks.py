"""Export real weights to ONNX files that take the waveform, and check each against its makers' own code.

    python benchmarks/export_networks.py resemblyzer resemblyzer.onnx a.wav b.wav
    python benchmarks/export_networks.py wav2vec2 wav2vec2.onnx a.wav b.wav

It makes inputs for networks.py and times nothing. Run it in a separate environment, as dellk needs none of these:

    pip install torch onnx onnxruntime librosa webrtcvad-wheels transformers && pip install --no-deps resemblyzer
"""

import argparse
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before ONNX Runtime loads

import librosa
import numpy as np
import onnx
import onnxruntime
import torch

RATE = 16000
WAV2VEC2, WAV2VEC2_LAYERS = "facebook/wav2vec2-base-960h", 3

# Resemblyzer's normalize_volume and embed_utterance. Its WebRTC VAD cannot be a graph, so it is left out.
# Windows of 160 frames start every 77 frames; the last is kept if the audio covers three quarters of it.
RESEMBLYZER = """
<ir_version: 8, opset_import: ["": 17], metadata_props: ["framework": "waveform", "sample_rate": "16000"]>
resemblyzer (float[1, T] samples) => (float[1, 256] embedding)
<float one = {1}, float minus_30_db = {0.0316227766}, int64[4] padding = {0, 200, 0, 25800}, int64[1] axis0 = {0},
 int64[1] axis1 = {1}, int64 zero = {0}, int64 unit = {1}, int64 window = {160}, int64 step = {77},
 int64 step_samples = {12320}, int64 min_samples = {19200}>
{
    squares = Mul(samples, samples)
    power = ReduceMean(squares)
    rms = Sqrt(power)
    wanted_gain = Div(minus_30_db, rms)
    gain = Max(wanted_gain, one)
    louder = Mul(samples, gain)
    padded = Pad(louder, padding)
    channel = Unsqueeze(padded, axis1)
    parts = Conv<strides = [160]>(channel, fourier)
    part_powers = Mul(parts, parts)
    bands = MatMul(mel, part_powers)
    one_utterance = Squeeze(bands, axis0)
    frames = Transpose(one_utterance)

    length = Size(samples)
    spare = Sub(length, min_samples)
    room = Max(spare, zero)
    later_windows = Div(room, step_samples)
    windows = Add(later_windows, unit)
    end = Mul(windows, step)
    starts = Range(zero, end, step)
    offsets = Range(zero, window, unit)
    offset_column = Unsqueeze(offsets, axis1)
    places = Add(offset_column, starts)
    input0 = Gather(frames, places)

    states0 = LSTM<hidden_size = 256>(input0, w0, r0, b0)
    input1 = Squeeze(states0, axis1)
    states1 = LSTM<hidden_size = 256>(input1, w1, r1, b1)
    input2 = Squeeze(states1, axis1)
    states2, last = LSTM<hidden_size = 256>(input2, w2, r2, b2)
    product = MatMul(last, linear)
    affine = Add(product, bias)
    positive = Relu(affine)
    partials = LpNormalization(positive)
    mean = ReduceMean<axes = [1], keepdims = 0>(partials)
    embedding = LpNormalization(mean)
}
"""


def export_resemblyzer(path):
    """Returns the makers' own computation, from samples to what the file should give."""
    import resemblyzer

    encoder = resemblyzer.VoiceEncoder("cpu", verbose=False)
    trained = {name: value.numpy() for name, value in encoder.state_dict().items()}

    def gates(name):  # PyTorch orders them input, forget, cell, output; ONNX input, output, forget, cell
        return np.concatenate([np.split(trained[f"lstm.{name}"], 4)[gate] for gate in (0, 3, 1, 2)])

    fourier = np.fft.rfft(np.diag(librosa.filters.get_window("hann", 400))).T  # (bins, samples)
    arrays = {
        "fourier": np.concatenate([fourier.real, fourier.imag])[:, None],
        "mel": np.tile(librosa.filters.mel(sr=RATE, n_fft=400, n_mels=40), 2),  # adds the two parts' squares too
        "linear": trained["linear.weight"].T,
        "bias": trained["linear.bias"],
    }
    for layer in range(3):
        arrays[f"w{layer}"], arrays[f"r{layer}"] = (
            gates(f"weight_ih_l{layer}")[None],
            gates(f"weight_hh_l{layer}")[None],
        )
        arrays[f"b{layer}"] = np.concatenate([gates(f"bias_ih_l{layer}"), gates(f"bias_hh_l{layer}")])[None]
    model = onnx.parser.parse_model(RESEMBLYZER)
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path)
    return lambda samples: encoder.embed_utterance(resemblyzer.normalize_volume(samples, -30, increase_only=True))


def export_wav2vec2(path):
    """The lower layers, which give a vector every 20 ms. dellk standardises the samples, so the graph does not."""
    import transformers

    class Frames(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = transformers.Wav2Vec2Model.from_pretrained(WAV2VEC2, num_hidden_layers=WAV2VEC2_LAYERS)

        def forward(self, samples):
            return self.layers(samples).last_hidden_state

    network = Frames().eval().requires_grad_(False)
    names = {"input_names": ["samples"], "output_names": ["frames"], "dynamic_axes": {"samples": {1: "T"}}}
    torch.onnx.export(network, (torch.randn(1, RATE),), path, dynamo=False, **names)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"framework": "wav2vec2", "sample_rate": str(RATE)})
    onnx.save(model, path)
    return lambda samples: network(torch.from_numpy(samples)[None]).numpy()


def main():
    exporters = {"resemblyzer": export_resemblyzer, "wav2vec2": export_wav2vec2}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=exporters)
    parser.add_argument("onnx")
    parser.add_argument("audio", nargs="+", help="files to check the export on; the first 20 s of each are used")
    given = parser.parse_args()
    original = exporters[given.network](given.onnx)
    session = onnxruntime.InferenceSession(given.onnx)
    for path in given.audio:
        samples = librosa.load(path, sr=RATE, duration=20)[0]
        expected, found = original(samples), session.run(None, {"samples": samples[None]})[0]
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(f"{path}: {len(samples) / RATE:.1f} s, relative error {error:.1e}")
        if not error < 1e-3:
            parser.exit(1, "the export differs from the original\n")


if __name__ == "__main__":
    main()
