"""Measure a pretrained network through dellk's own commands.

    python benchmarks/networks.py accuracy NETWORK.onnx DATA WORK [options of import-network]
    python benchmarks/networks.py agreement campplus.onnx DATA WORK --maker 3d-speaker
    python benchmarks/networks.py speed campplus.onnx DATA WORK --maker 3d-speaker
    python benchmarks/networks.py --quick

accuracy   scores DATA/trials by cosine. DATA holds test/ and maybe enroll/; no training part is read.
agreement  compares dellk's default embeddings with those of 3D-Speaker's pipeline, built here from other libraries.
speed      times extract-vectors against sherpa-onnx on a folder of WAV files, start-up included.

The last two take 300 utterances of DATA/test, and a network of 3D-Speaker's.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before ONNX Runtime loads, here or in sherpa-onnx

import kaldi_native_fbank
import numpy as np
import onnx
import onnxruntime
import soundfile
from harness import CORES, enter, heading, row, timed
from scipy.signal import resample_poly

from dellk.corpus.voices import Voice
from dellk.io.kaldi.table_reader import read_table
from dellk.io.lists.data_dir import read_utterances

RATE, UTTERANCES = 16000, 300
METADATA = {"framework": "3d-speaker", "sample_rate": str(RATE), "normalize_samples": "1", "language": "any"}
METADATA |= {"feature_normalize_type": "global-mean"}
SHERPA = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy, sherpa_onnx, soundfile

config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model="sherpa.onnx", num_threads=int(sys.argv[2]))
extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

def embed(line):
    samples, rate = soundfile.read(line.split()[1], dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return extractor.compute(stream)

with ThreadPoolExecutor(int(sys.argv[1])) as pool:
    numpy.save("sherpa.npy", list(pool.map(embed, open("wav.scp"))))
"""


def dellk(*arguments):
    if status := subprocess.run([sys.executable, "-m", "dellk", *map(str, arguments)]).returncode:
        sys.exit(status)


def accuracy(data, work):
    network, trials, scores = work / "network", data / "trials", work / "scores.txt"
    models = tests = work / "test.ark"
    dellk("extract-vectors", "--resume", network, data / "test", tests)
    if (data / "enroll").is_dir():
        models = work / "models.ark"
        dellk("extract-vectors", "--resume", network, data / "enroll", work / "enroll.ark")
        dellk("make-models", "--resume", "cosine", work / "enroll.ark", data / "enroll/utt2spk", models)
    dellk("score", "--resume", "--scorer", "cosine", "--trials", trials, models, tests, scores)
    dellk("eval", scores, trials)


def sample_of(data):
    """The samples and rates of utterances that are spread evenly over the list."""
    utterances = read_utterances(str(data / "test"))
    for utterance in utterances[:: max(len(utterances) // UTTERANCES, 1)][:UTTERANCES]:
        rate = soundfile.info(utterance.source).samplerate
        end = utterance.end and round(utterance.end * rate)
        yield soundfile.read(utterance.source, start=round(utterance.start * rate), stop=end)


def write_folder(clips, work):
    (work / "wav").mkdir(parents=True, exist_ok=True)
    with open(work / "wav.scp", "w") as listing:
        for number, (samples, rate) in enumerate(clips):
            soundfile.write(work / f"wav/{number}.wav", np.clip(samples, -1, 1), rate, "PCM_16")
            print(number, f"wav/{number}.wav", file=listing)


def makers_embedding(session, path):
    """Kaldi's 80 filter banks of the whole utterance, on a full scale of 1, without their mean."""
    samples, rate = soundfile.read(path)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    computer = kaldi_native_fbank.OnlineFbank(options)
    computer.accept_waveform(RATE, resample_poly(samples, RATE, rate).tolist())
    computer.input_finished()
    banks = np.array([computer.get_frame(frame) for frame in range(computer.num_frames_ready)], np.float32)
    return session.run(None, {session.get_inputs()[0].name: (banks - banks.mean(axis=0))[None]})[0][0]


def cosines_with(expected):
    found = np.array([vector for _, vector in read_table("vectors.ark")])
    return (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)


def agreement(source):
    dellk("extract-vectors", "--overwrite", "--allow-upsample", "--threads=1", "network", "wav.scp", "vectors.ark")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    lines = Path("wav.scp").read_text().splitlines()
    cosines = cosines_with(np.array([makers_embedding(session, line.split()[1]) for line in lines]))
    heading("utterances", "cosine over 0.9999", "mean cosine", "lowest")
    row(len(cosines), f"{np.mean(cosines > 0.9999):.0%}", f"{cosines.mean():.4f}", f"{cosines.min():.3f}")
    return cosines


def speed(source, repeats):
    """On several cores, sherpa-onnx gets the better of a file for each thread and all threads on each file."""
    model = onnx.load(source)
    width = model.graph.output[0].type.tensor_type.shape.dim[-1].dim_value
    onnx.helper.set_model_props(model, METADATA | {"output_dim": str(width)})
    onnx.save(model, "sherpa.onnx")
    peer = f"{shlex.quote(sys.executable)} -c {shlex.quote(SHERPA)}"
    heading("cores", "dellk, s", "sherpa-onnx, s", "ratio")
    for cores in sorted({1, min(2, len(CORES))}):
        # A few files of any real corpus are narrowband, and sherpa-onnx takes those too.
        command = f"dellk extract-vectors --overwrite --allow-upsample --threads {cores} network wav.scp vectors.ark"
        ours = timed(command, cores, repeats).seconds
        theirs = min(timed(f"{peer} {split}", cores, repeats).seconds for split in {f"{cores} 1", f"1 {cores}"})
        row(cores, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x")
    return cosines_with(np.load("sherpa.npy"))


def quick(work):
    """A network of one random layer, on synthetic voices."""
    enter(work)
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> net (float[B, T, 80] x) => (float[B, 16] y)'
        "{ h = MatMul(x, weights) frames = Relu(h) y = ReduceMean<axes=[1], keepdims=0>(frames) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(size=(80, 16)).astype("f4"), "weights"))
    onnx.save(model, "net.onnx")
    voices = [resample_poly(Voice.draw(random).speak(3, random), 2, 1) for _ in range(3)]
    write_folder([(0.05 * voice / voice.std(), RATE) for voice in voices], Path())
    dellk("import-network", "--maker=3d-speaker", "net.onnx", "network")
    assert agreement("net.onnx").min() > 0.9999
    assert speed("net.onnx", repeats=1).min() > 0.9  # sherpa-onnx has other bands and frame edges


def main():
    if sys.argv[1:] == ["--quick"]:
        with tempfile.TemporaryDirectory() as work:
            return quick(work)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["accuracy", "agreement", "speed"])
    parser.add_argument("source")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    dellk("import-network", "--resume", *given.options, given.source, given.work / "network")
    if given.measure == "accuracy":
        return accuracy(given.data, given.work)
    source = os.path.abspath(given.source)
    write_folder(sample_of(given.data), given.work)
    enter(given.work)
    if given.measure == "agreement":
        return agreement(source)
    return print(f"\nThe mean cosine between the two tools' embeddings is {speed(source, repeats=3).mean():.3f}.")


if __name__ == "__main__":
    main()
