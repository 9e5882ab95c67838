"""Start-up, throughput at other shapes, and the other systems' steps, through the command line and the API.

usage: sweep.py [--quick] WORK [startup|shapes|chain ...]. `shapes` needs the speech that compare.py has left in WORK.
DELLK_CPU=haswell gives AVX2. --quick runs `startup` and `chain` once, on small input, and checks the result.
"""

import os
import shlex
import sys
import tempfile
import time
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from harness import CORES, HERE, enter, heading, row, timed

import dellk

QUICK = "--quick" in sys.argv
TINY = """
--help
validate data
extract-mfcc --limit 8 data/train f.ark
finish-feats f.ark g.ark
train-ubm --num-gauss 16 --hash-size 4 f.ark ubm
accumulate-ubm ubm f.ark acc
sum-ubm-accs acc sum
update-ubm ubm sum next
accumulate-stats ubm f.ark s.ark
extract-stats ubm data/test s.ark
make-supervectors --kernel rank --background s.ark ubm s.ark v.ark
train-nap --rank 2 v.ark data/test/utt2spk nap
train-svm --nap nap v.ark v.ark data/test/utt2spk m.ark
score m.ark v.ark all.txt; sed s/^/other-/ all.txt >cohort.txt
tnorm all.txt cohort.txt t.txt
fuse --weights 0.5,0.5 all.txt t.txt fused.txt
eval t.txt key
eval --llr t.txt key
eval --det det.png t.txt key
report t.txt key report.html
train-calibration t.txt key calibration
eval-classes all.txt data/test/utt2spk
train-vocab --unit char key.text vocab
count-symbols vocab key.text c.ark
copy f.ark h.ark
merge f.ark h.scp
info ubm
run JOB=1:2 x.JOB.log true
"""


def startup():
    timed(
        "rm -rf tiny; mkdir tiny; cd tiny;"
        "dellk synthesize --speakers 10 --recordings 3 --seconds 2 audio; dellk prepare-data audio data"
    )
    speaker_of = dict(map(str.split, Path("tiny/data/test/utt2spk").read_text().splitlines()))
    Path("tiny/key").write_text(
        "".join(f"{m} {t} {int(m == name)}\n" for m in set(speaker_of.values()) for t, name in speaker_of.items())
    )
    Path("tiny/key.text").write_text("a some words\nb some more words\n")
    heading("tiny input, warm cache", "seconds")
    for command in TINY.strip().splitlines():
        name = " ".join(
            word for word in command.split()[:2] if word == command.split()[0] or word in ("--llr", "--det")
        )
        row(name, f"{timed(f'cd tiny; dellk {command}', repeats=1 if QUICK else 5).seconds:.2f}")


def warm_rate(amount, function):
    function()
    started = time.perf_counter()
    function()
    return amount / (time.perf_counter() - started)


def features_of_all(front_end, parts, rate):
    for part in parts:
        with suppress(dellk.DellkError):  # a short part may be one pause
            front_end(part, rate)


def shapes():
    paths = [line.split()[1] for line in Path("test.wav.scp").read_text().splitlines()]
    speech = np.concatenate([dellk.read_audio(path)[0] for path in paths[:360]])
    heading("front end, API", "x real time")
    for name, rate, count, settings in (
        ("1 s utterances", 8000, 7200, {}),
        ("20 s utterances", 8000, 360, {}),
        ("1 h utterances", 8000, 2, {}),
        ("44.1 kHz to 8 kHz", 44100, 60, {}),
        ("16 kHz, D = 60", 16000, 180, {"sample_frequency": 16000, "num_ceps": 20, "num_mel_bins": 40}),
    ):
        front_end, parts = dellk.FrontEnd(dellk.MfccSettings(**settings)), np.array_split(speech, count)
        row(name, f"{warm_rate(len(speech) / rate, partial(features_of_all, front_end, parts, rate)):,.0f}")
    heading(
        "M", "D", "covariance", "train-ubm s", "counts, k frames/s: API", "1 s utterances, command", "first order, API"
    )
    for size, dim, options in (
        (100, 20, "diag"),
        (1000, 20, "tied"),
        (1000, 60, "diag"),
        (16384, 36, "tied"),
        (65536, 60, "tied"),
    ):
        ceps = f"--num-ceps 10 --delta-order 1" if dim == 20 else f"--num-ceps {dim // 3}"  # noqa: F541
        timed(f"dellk extract-mfcc {ceps} test.wav.scp shape.ark", 2)
        lists = "--hash-size 512 --shortlist-size 2048" * (size > 2048)
        training = timed(f"dellk train-ubm --num-gauss {size} --covariance {options} {lists} shape.ark shape.ubm")
        ubm, frames = dellk.load_ubm("shape.ubm"), np.concatenate([value for _, value in dellk.read_table("shape.ark")])
        dellk.write_table(
            "short.ark", ((f"u{i}", part) for i, part in enumerate(np.array_split(frames, len(frames) // 100)))
        )
        command = len(frames) / timed("dellk accumulate-stats shape.ubm short.ark ark:/dev/null").seconds
        long = np.array_split(frames[:400_000], 4)
        rates = [
            warm_rate(400_000, partial(dellk.utterance_statistics, ubm, long, first_order=order))
            for order in (False, True)
        ]
        row(
            size,
            dim,
            options + ", lists" * bool(lists),
            f"{training.seconds:.1f}",
            *(f"{rate / 1000:,.0f}" for rate in (rates[0], command, rates[1])),
        )


# Each is a name, if it differs from the command's, and the command. Lines that start with + only make inputs.
CHAIN = """
read-settings --defaults {root}/conf/common.conf --defaults {root}/conf/paper.conf -- data exp
make-lists data lists
measure-band data/train band
extract-mfcc --kaldi: extract-mfcc --kaldi --sample-frequency 8000 lists/all kaldi.ark
+extract-mfcc data/train train.ark
+extract-mfcc lists/all feats.ark
+train-ubm --num-gauss {gaussians} --covariance diag feats.ark ubm
+accumulate-stats --first-order ubm feats.ark stats.ark
train-extractor, GSV: train-extractor --kind gsv --num-gauss {gaussians} train.ark gsv
train-extractor, codebooks: train-extractor --kind codebooks --num-gauss {gaussians} train.ark books
train-ivector --ivector-dim {dim} ubm stats.ark extractor
accumulate-ivector extractor stats.ark acc
sum-ivector-accs acc sum
update-ivector extractor sum next
extract-vectors, statistics: extract-vectors extractor stats.ark ivectors.ark
extract-vectors, pooled: extract-vectors pooled feats.ark pooled.ark
extract-vectors, codebooks: extract-vectors books feats.ark books.ark
extract-vectors, GSV from audio: extract-vectors gsv data/train gsv.ark
import-network --maker waveform --sample-frequency 8000 ../net.onnx network
extract-vectors, network: extract-vectors network lists/evaluated network.ark
train-projection --lda-dim {dim} --at-most ivectors.ark lists/train/utt2spk lda
transform lda ivectors.ark short.ark
train-plda short.ark lists/train/utt2spk plda
adapt-plda plda short.ark adapted_plda
make-models, GMM-UBM: make-models ubm feats.ark lists/enroll/utt2spk gmms.ark
score, GMM-UBM: score --trials lists/trials gmms.ark feats.ark gmm.txt
make-models, PLDA: make-models plda short.ark lists/enroll/utt2spk models.ark
+copy --keys lists/train/utt2spk short.ark others.ark
score, S-norm: score --cohort others.ark --impostors others.ark --trials lists/trials models.ark short.ark s.txt
make-manifest s.txt system.json
train, two extractors: train --extractors 'warped_gsv mel_eslr' --folds 2 data best
export best model
adapt model audio adapted
enroll, one speaker: enroll --overwrite adapted audio/synthetic000/take0.wav speaker
verify adapted speaker audio/synthetic000/take1.wav
compare adapted audio/synthetic000/take0.wav audio/synthetic001/take0.wav
+enroll --name first adapted audio/synthetic000/take0.wav gallery
identify, every file: identify adapted gallery audio
report --exp best best/scores/best.txt data/trials report.html
"""
SIZES = {  # speakers, recordings of each, seconds, Gaussians, dimension of the i-vectors
    "6 minutes": (24, 4, 4, 16, 10),
    "2 hours": (150, 6, 8, 256, 100),
}
NETWORK = """<ir_version: 8, opset_import: ["": 13]> net (float[B,T] x) => (float[] y) {
    a = Constant<value_ints=[1]>() u = Unsqueeze(x, a) h = Conv<strides=[80]>(u, kernel) frames = Abs(h)
    y = ReduceMean<axes=[2], keepdims=0>(frames) }"""


def write_network(path):
    """One layer, so that the time is dellk's own."""
    import onnx

    network, kernel = onnx.parser.parse_model(NETWORK), np.random.default_rng(0).standard_normal((16, 1, 200), "f4")
    network.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
    onnx.save(network, path)


def command_times(gaussians, dim, repeats):
    times = {}
    for line in CHAIN.format(root=shlex.quote(str(HERE.parent)), gaussians=gaussians, dim=dim).strip().splitlines():
        name, _, command = line.rpartition(": ")
        if command.startswith("+"):
            timed(f"dellk {command[1:]}", len(CORES))
        else:
            times[name or command.split()[0]] = timed(f"dellk {command}", repeats=repeats).seconds
    return times


def call_times(gaussians, dim):
    """On the files that the commands have left."""
    ubm, times = dellk.load_ubm("ubm"), {}
    features, statistics = ([value for _, value in dellk.read_table(name)] for name in ("feats.ark", "stats.ark"))
    lines = (line for part in ("train", "test") for line in Path(f"lists/{part}/utt2spk").read_text().splitlines())
    speaker_of = dict(map(str.split, lines))
    speakers = [speaker_of[key] for key, _ in dellk.read_table("feats.ark")]
    audio = [dellk.read_audio(path) for path in Path("audio").glob("*/*.wav")]

    def call(name, function, *arguments):
        started = time.perf_counter()
        result = function(*arguments)
        times[name] = time.perf_counter() - started
        return result

    extractor = call("train_ivectors", dellk.train_ivectors, ubm, statistics, dellk.IvectorSettings(ivector_dim=dim))
    vectors = call("IvectorExtractor.extract", extractor.extract, features)
    call("save_stage", dellk.save_stage, "saved", extractor)
    call("load_stage", dellk.load_stage, "saved")
    settings = dellk.ExtractorSettings(kind="codebooks", num_gauss=gaussians)
    books = call("train_codebooks", dellk.train_codebooks, np.vstack(features[::4]), settings)
    call("Codebooks.extract", books.extract, features)
    call("Pooling.extract", dellk.Pooling().extract, features)
    means = call("Supervectors.extract", dellk.Supervectors(ubm, dellk.KernelSettings(kernel="gsv")).extract, features)
    call("Network", lambda network: [network(*pair) for pair in audio], dellk.load_stage("network"))
    call("Nap", dellk.Nap(dellk.train_nap(means, speakers, 10), means.mean(axis=0)), means)
    projection = call(
        "train_projection", dellk.train_projection, means, speakers, dellk.ProjectionSettings(pca_dim=dim)
    )
    call("Projection", projection, means)
    plda = call("train_plda", dellk.train_plda, vectors, speakers)
    call("adapt_plda", dellk.adapt_plda, plda, vectors)
    scorers = {dellk.Svm(means[1::2]): means, dellk.GmmUbm(ubm): features, dellk.Cosine(): vectors, plda: vectors}
    for scorer, utterances in scorers.items():
        models = call(f"{type(scorer).__name__}.enroll", scorer.enroll, [[first] for first in utterances[::30]])
        call(f"{type(scorer).__name__}.score", scorer.score, models, utterances)
    call("Normaliser", dellk.Normaliser(vectors, vectors, dellk.CohortSettings(top=20)), plda, vectors, vectors)
    subsystem = dellk.Subsystem.of([dellk.FrontEnd(), extractor, plda])
    call("Subsystem.represent", subsystem.represent, features)
    key = call("read_trials", dellk.read_trials, "data/trials")
    scored = call("read_scores", dellk.read_scores, "best/scores/best.txt", key)
    assert call("evaluate", dellk.evaluate, scored.scores, scored.is_target)["eer"] < 35
    call("plot_det", dellk.plot_det, scored.scores, scored.is_target)
    call("read_data", dellk.read_data, "data/train")
    call("import_network", lambda: dellk.import_network("../net.onnx", "waveform", sample_frequency=8000))
    verifier = call("load_verifier", dellk.load_verifier, "adapted")
    call("Verifier.embed", lambda: [verifier.embed(samples) for samples in audio])
    call("Verifier.compare", verifier.compare, audio[0], audio[1])
    return times


def chain():
    """The small input goes first and twice, which compiles the routines."""
    write_network("net.onnx")
    commands, calls = [], []
    names = list(SIZES)[: 1 if QUICK else None]
    for name in names:
        speakers, recordings, seconds, *sizes = SIZES[name]
        repeats = 2 if name == names[0] and not QUICK else 1
        with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder, chdir(folder):
            voices = f"--speakers {speakers} --recordings {recordings} --seconds {seconds}"
            timed(f"dellk synthesize --distinctness 2 {voices} audio; dellk prepare-data audio data", len(CORES))
            commands.append(command_times(*sizes, repeats))
            calls.append([call_times(*sizes) for _ in range(repeats)][-1])
    for title, columns, digits in (("command", commands, 2), ("call", calls, 3)):
        heading(f"{title}, seconds on one core", *(f"{size} of speech" for size in names))
        for name in columns[0]:
            row(name, *(f"{column[name]:.{digits}f}" for column in columns))


if __name__ == "__main__":
    work, *wanted = [word for word in sys.argv[1:] if word != "--quick"]
    enter(work)
    for part in (startup, chain) if QUICK else (startup, shapes, chain):
        if part.__name__ in wanted or not wanted:
            part()
