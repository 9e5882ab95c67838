"""dellk beside its peers, as whole commands on the same real speech.

usage: compare.py DATA WORK [STEP...], with Kaldi's programs on the PATH. Inputs are kept in WORK for the next run.
A slow peer gets a part of the input, and the ratio is one of throughputs.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from harness import enter, heading, make, row, timed

import dellk
from dellk.io.lists.data_dir import read_utterances

KALDI_MFCC = "--sample-frequency=8000 --dither=0 --num-mel-bins=24 --low-freq=100 --high-freq=3800 --num-ceps=12"
COPIES = 8  # of the training speech, so that start-up is a small part of dellk's time


def write_wavs(data, work):
    for part in ("train", "test"):
        if (work / f"{part}.wav.scp").exists():
            continue
        (work / "wav").mkdir(parents=True, exist_ok=True)
        lines, source = [], None
        for one in read_utterances(f"{data}/{part}"):
            if one.source != source:
                source, (samples, rate) = one.source, dellk.read_audio(one.source)
            soundfile.write(
                work / f"wav/{one.key}.wav", samples[int(one.start * rate) : one.end and int(one.end * rate)], rate
            )
            lines.append(f"{one.key} wav/{one.key}.wav\n")
        (work / f"{part}.wav.scp").write_text("".join(lines))


def derive(source, target, count=None, copies=1):
    lines = Path(source).read_text().splitlines(keepends=True)[:count]
    Path(target).write_text("".join(f"{copy}-{line}" for copy in range(copies) for line in lines))
    return target


def frames_in(scp):
    return sum(len(frames) for _, frames in dellk.read_table(scp))


def report(step, command, amount, peers, agreement):
    """`peers` maps a name to its cost and to the amount of work, in the unit of `amount`, that it did."""
    one, two = timed(command, 1, repeats=2), timed(command, 2, repeats=2)
    for index, (name, (cost, done)) in enumerate(peers.items()):
        seconds = cost.seconds * amount / done
        own = [step, f"{one.seconds:.1f} s", f"{one.megabytes:.0f}", f"{one.seconds / two.seconds:.2f}x"]
        theirs = [
            name,
            f"{seconds:,.0f} s" + "*" * (done != amount),
            f"{cost.megabytes:.0f}",
            f"**{seconds / one.seconds:.1f}x**",
        ]
        row(*([""] * 4 if index else own), *theirs, "" if index else agreement())


def mfcc():
    def seconds(scp):
        return sum(soundfile.info(line.split()[1]).duration for line in Path(scp).read_text().splitlines())

    many, few = derive("train.wav.scp", "many.wav.scp", copies=COPIES), derive("train.wav.scp", "few.wav.scp", 300)
    kaldi = timed(f"""compute-mfcc-feats {KALDI_MFCC} scp:train.wav.scp ark:raw.ark
        compute-vad ark:raw.ark ark:vad.ark
        add-deltas ark:raw.ark ark:- | select-voiced-frames ark:- ark,s,cs:vad.ark ark:voiced.ark
        compute-cmvn-stats ark:voiced.ark ark:- |
            apply-cmvn --norm-vars ark,s,cs:- ark:voiced.ark ark:kaldi.ark""")
    python = timed(f'python "$PEERS" speech_features {few} python.ark')

    def agreement():
        import python_speech_features as psf

        samples, rate = dellk.read_audio(Path(few).read_text().split()[1])
        ours = dellk.FrontEnd().mfcc([samples])[0]
        theirs = psf.mfcc(samples, rate, nfilt=24, nfft=256, lowfreq=100, highfreq=3800, winfunc=np.hamming)
        return f"cepstra within {np.abs(ours - theirs[: len(ours), 1:]).max():.0e} of python_speech_features'"

    total = seconds(many)
    peers = {"Kaldi": (kaldi, seconds("train.wav.scp")), "python_speech_features": (python, seconds(few))}
    report(f"extract-mfcc, {total / 3600:.0f} h", f"dellk extract-mfcc {many} out.ark", total, peers, agreement)


def statistics(size, options, sample, runs):
    """`runs` maps a step's name to its options and to how many copies of the test speech it gets."""
    ubm, order = f"ubm{size}.npz", int("diag" in options)
    make(ubm, f"dellk train-ubm --num-gauss {size} {options} train.scp {ubm}")
    few = derive("test.scp", "few.scp", sample)
    timed(f"dellk copy {ubm} ubm.dubm")
    kaldi = timed(f"""gmm-gselect --n=30 ubm.dubm scp:{few} ark:gselect.ark
        gmm-global-acc-stats --update-flags={"mw" if order else "w"} --gselect=ark:gselect.ark \
            ubm.dubm scp:{few} acc""")
    python = timed(f'python "$PEERS" sklearn_statistics {ubm} {few} python.npy {order}')
    python = type(python)(float(python.output), python.megabytes, "")  # without its imports
    peers = {"Kaldi": (kaldi, frames_in(few)), "scikit-learn": (python, frames_in(few))}

    def agreement():
        theirs = np.load("python.npy")[:, :, 0]
        ours = np.array(
            [value.reshape(size, -1)[:, 0] for (_, value), _ in zip(dellk.read_table("out.ark"), theirs, strict=False)]
        )
        return f"{100 * np.abs(ours - theirs).sum() / 2 / theirs.sum():.2g}% of the mass moved"

    for name, (flags, copies) in runs.items():
        many = derive("test.scp", "many.scp", copies=copies)
        amount = copies * frames_in("test.scp")
        report(
            f"{name}, {amount / 1e6:.1f} M frames",
            f"dellk accumulate-stats {flags} {ubm} {many} out.ark",
            amount,
            peers,
            agreement,
        )


def counts():
    runs = {"exact counts, M = 16384": ("--exact", 1), "shortlist counts, M = 16384": ("", 3)}
    statistics(16384, "--hash-size 512 --shortlist-size 2048", 30, runs)


def first_order():
    for size, sample, copies in ((512, 400, 6), (2048, 100, 2)):
        statistics(size, "--covariance diag", sample, {f"first order, M = {size}": ("--first-order", copies)})


def ubm():
    """Kaldi's steps are those of its sid/train_diag_ubm.sh, on 200,000 frames for the initialisation, not 500,000."""
    kaldi = timed("""
        gmm-global-init-from-feats --num-threads=1 --num-gauss=2048 --num-gauss-init=1024 --num-iters=20 \
            scp:train.scp 0.dubm
        subsample-feats --n=5 scp:train.scp ark:fifth.ark
        gmm-gselect --n=30 0.dubm ark:fifth.ark ark:gselect.ark
        for step in 0 1 2 3; do
            gmm-global-acc-stats --gselect=ark:gselect.ark $step.dubm ark:fifth.ark acc
            gmm-global-est --remove-low-count-gaussians=false $step.dubm acc $((step + 1)).dubm
        done""")

    def agreement():
        script = "dellk copy {} held.dubm; gmm-global-get-frame-likes held.dubm scp:{} ark:/dev/null 2>&1"
        logs = [
            timed(script.format(name, derive("test.scp", "few.scp", copies=1))).output for name in ("out.ubm", "4.dubm")
        ]
        ours, theirs = (re.findall(r"per frame = (\S+)", log)[-1] for log in logs)
        return f"held-out log-likelihood {float(ours):.3f}, Kaldi {float(theirs):.3f}"

    command = "dellk train-ubm --num-gauss 2048 --covariance diag --frames-per-gauss 600 train.scp out.ubm"
    report("train-ubm, M = 2048, diagonal", command, 1, {"Kaldi": (kaldi, 1)}, agreement)


def svm():
    make(
        "ubm16384.npz", "dellk train-ubm --num-gauss 16384 --hash-size 512 --shortlist-size 2048 train.scp ubm16384.npz"
    )
    thirds = [
        (f"{key}-{i}", part)
        for key, frames in dellk.read_table("train.scp")
        for i, part in enumerate(np.array_split(frames, 3))
    ]
    dellk.write_table("background.scp", thirds[:4000])
    keys = [line.split()[0] for line in Path(derive("test.scp", "enroll.scp", 810)).read_text().splitlines()]
    Path("utt2model").write_text("".join(f"{key} {key}\n" for key in keys))
    for part in ("background", "enroll"):
        timed(
            f"dellk accumulate-stats ubm16384.npz {part}.scp - |"
            f"dellk make-supervectors --kernel eslr ubm16384.npz - {part}.vec.ark",
            2,
        )
    sample = timed('python "$PEERS" liblinear_models background.vec.ark enroll.vec.ark 8')
    svc = timed('python "$PEERS" svc_models background.vec.ark enroll.vec.ark python.npy')

    def agreement():
        tests, ours = (
            np.array([vector for _, vector in dellk.read_table(name)]) for name in ("enroll.vec.ark", "out.ark")
        )
        gap = np.abs(dellk.score(ours, tests) - dellk.score(np.load("python.npy"), tests)).max()
        return f"scores within {gap:.0e} of SVC's"

    peers = {"liblinear": (type(sample)(float(sample.output), sample.megabytes, ""), 1), "NumPy + SVC": (svc, 810)}
    report(
        "train-svm, 810 models, 4000 x 16384",
        "dellk train-svm background.vec.ark enroll.vec.ark utt2model out.ark",
        810,
        peers,
        agreement,
    )


def evaluation():
    random = np.random.default_rng(0)
    models, tests = np.divmod(np.arange(10_000_000), 5000)
    same = models % 100 == tests % 100
    trials = pl.DataFrame(
        {
            "model": models,
            "test": tests,
            "same": same,
            "score": (3 * same + random.standard_normal(len(same))).astype("f4"),
        }
    )
    ids = [pl.format("model{}", "model").alias("m"), pl.format("segment{}", "test").alias("t")]
    plain = {"include_header": False, "separator": " "}
    trials.select(*ids, pl.when("same").then(pl.lit("target")).otherwise(pl.lit("nontarget"))).write_csv("key", **plain)
    trials[random.permutation(len(same))].select(*ids, "score").write_csv("scores", **plain)
    awk = timed(
        'awk \'NR == FNR { label[$1 " " $2] = $3; next } { print $3, label[$1 " " $2] }\' key scores | compute-eer -'
    )
    joined = timed("""export LC_ALL=C; ordered() { tr ' ' '\\t' <$1 | sed 's/\\t/,/' | sort -S 2G; }
        join -o 1.2,2.2 <(ordered scores) <(ordered key) | compute-eer -""")
    command = "dellk eval --json scores key"

    def agreement():
        return f"EER {json.loads(timed(command).output)['eer']:.3f}, Kaldi {float(awk.output):.3f}"

    report(
        "eval, 10 M shuffled trials",
        command,
        1,
        {"sort, join, compute-eer": (joined, 1), "awk, compute-eer": (awk, 1)},
        agreement,
    )


if __name__ == "__main__":
    write_wavs(sys.argv[1], Path(sys.argv[2]))
    enter(sys.argv[2])
    for name in ("train", "test"):
        make(f"{name}.scp", f"dellk extract-mfcc {name}.wav.scp {name}.scp")
    heading("step", "dellk", "MB", "2 threads", "peer", "peer's time", "MB", "ratio", "agreement")
    for step in (mfcc, counts, first_order, ubm, svm, evaluation):
        if step.__name__ in sys.argv[3:] or not sys.argv[3:]:
            step()
    print("\n* scaled up from a part of the input")
