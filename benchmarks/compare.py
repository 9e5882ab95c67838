"""dellk beside its peers, as whole commands on the same real speech.

Kaldi's programs must be on the PATH. Inputs are kept in WORK for the next run. A slow peer gets a part of the input,
and the ratio is one of throughputs.
--quick, in place of DATA and WORK, only checks the results on small synthetic inputs.
"""

import argparse
import functools
import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from features import TELEPHONE_MFCC, kaldi_features
from harness import HERE, TARGETS, Cost, heading, make, row, timed
from inputs import QUICK, copied, workspace

import dellk

COPIES = 3  # of the training speech, so that start-up is a small part of dellk's time
LARGE, PAPER_LISTS, FINE_LISTS = 16384, (512, 2048), (4096, 512)  # Gaussians; and (hash size, list length)
UBM_SIZE, FIRST_ORDER_RUNS = 2048, [(512, 200, 4), (2048, 50, 1)]  # a run is (Gaussians, sample, copies)
NEGATIVES, MODELS, TRIALS = 4000, 810, 10_000_000
if QUICK:
    LARGE, PAPER_LISTS, FINE_LISTS, UBM_SIZE, FIRST_ORDER_RUNS = 128, (8, 64), (8, 64), 32, [(32, 5, 1)]
    NEGATIVES, MODELS, TRIALS = 100, 5, 100_000
BRIEF = "--brief" in sys.argv
EXACT = f"exact counts, M = {LARGE}"
seconds_a_frame = {}  # dellk's, by step and target


def frames_in(scp):
    return sum(len(frames) for _, frames in dellk.read_table(scp))


def report(step, command, amount, peers, agreement, variables=None):
    """`peers` maps a name to its cost and to the amount of work, in the unit of `amount`, that it did.

    The result is dellk's seconds for one unit.
    """
    single = timed(command, 1, repeats=1 if QUICK else 2, variables=variables)
    gain = "" if variables or QUICK or BRIEF else f"{single.seconds / timed(command, 2).seconds:.2f}x"
    for index, (name, (cost, done)) in enumerate(peers.items()):
        seconds = cost.seconds * amount / done
        ours = [step, f"{single.seconds:.1f} s", f"{single.megabytes:.0f}", gain]
        theirs = [
            name,
            f"{seconds:,.0f} s" + "*" * (done != amount),
            f"{cost.megabytes:.0f}",
            f"**{seconds / single.seconds:.1f}x**",
        ]
        row(*([""] * 4 if index else ours), *theirs, "" if index else agreement())
    return single.seconds / amount


def mfcc():
    def seconds(scp):
        return sum(soundfile.info(line.split()[1]).duration for line in Path(scp).read_text().splitlines())

    many, few = copied("train.wav.scp", "many.wav.scp", copies=COPIES), copied("train.wav.scp", "few.wav.scp", 150)
    python = timed(f'python "$PEERS" speech_features {few} python.ark')

    def agreement():
        import python_speech_features as psf

        samples, rate = dellk.read_audio(Path(few).read_text().split()[1])
        ours = dellk.FrontEnd().mfcc([samples])[0]
        theirs = psf.mfcc(samples, rate, nfilt=24, nfft=256, lowfreq=100, highfreq=3800, winfunc=np.hamming)
        gap = np.abs(ours - theirs[: len(ours), 1:]).max()
        assert gap < 0.1
        return f"cepstra within {gap:.0e} of python_speech_features'"

    total = seconds(many)
    for target, variables in TARGETS.items():
        timed("rm -f raw.ark vad.ark voiced.ark kaldi.ark")
        kaldi = timed(kaldi_features(TELEPHONE_MFCC, "train.wav.scp"), variables=variables)
        peers = {"Kaldi": (kaldi, seconds("train.wav.scp"))}
        if not target:
            peers["python_speech_features"] = python, seconds(few)
        step = f"extract-mfcc, {total / 3600:.0f} h{target}"
        report(step, f"dellk extract-mfcc {many} out.ark", total, peers, agreement, variables)


def trained(size, lists=None):
    """A tied UBM with shortlists, or else a diagonal one."""
    options = "--hash-size {} --shortlist-size {}".format(*lists) if lists else "--covariance diag"
    path = "-".join(map(str, ["ubm", size, *(lists or [])])) + ".npz"
    make(path, f"dellk train-ubm --num-gauss {size} {options} train.scp {path}")
    return path


def spread_sample(count):
    """Test utterances of many speakers."""
    lines = Path("test.scp").read_text().splitlines(keepends=True)
    Path("few.scp").write_text("".join(f"0-{line}" for line in lines[:: max(len(lines) // count, 1)][:count]))
    return "few.scp"


@functools.cache
def statistics_peers(ubm, order, sample, target):
    """The peers' costs, and each sampled utterance's counts as scikit-learn gives them."""
    few = spread_sample(max(sample // 3, 1) if BRIEF else sample)
    timed(f"dellk copy {ubm} ubm.dubm")
    script = f"""gmm-gselect --n=30 ubm.dubm scp:{few} ark:gselect.ark
        gmm-global-acc-stats --update-flags={"mw" if order else "w"} --gselect=ark:gselect.ark ubm.dubm scp:{few} acc"""
    peers = {"Kaldi": (timed(script, variables=TARGETS[target]), frames_in(few))}
    if target:
        return peers, statistics_peers(ubm, order, sample, "")[1]
    python = timed(f'python "$PEERS" sklearn_statistics {ubm} {few} python.npy {order}')
    peers["scikit-learn"] = Cost(float(python.output), python.megabytes, ""), frames_in(few)  # without its imports
    keys = Path(few).read_text().split()[::2]
    return peers, dict(zip(keys, np.load("python.npy")[:, :, 0], strict=True))


def mass_moved(reference):
    ours = {key: value for key, value in dellk.read_table("out.ark") if key in reference}
    gap = sum(np.abs(ours[key].reshape(len(theirs), -1)[:, 0] - theirs).sum() for key, theirs in reference.items())
    moved = gap / 2 / sum(map(np.sum, reference.values()))
    assert moved < 0.1
    return f"{100 * moved:.2g}% of the mass moved"


def statistics(step, ubm, flags, copies, sample):
    """dellk gets some copies of the test speech, and the peers a sample of its utterances."""
    many, amount = copied("test.scp", "many.scp", copies=copies), copies * frames_in("test.scp")
    for target, variables in TARGETS.items():
        peers, reference = statistics_peers(ubm, int("--first-order" in flags), sample, target)
        name, command = f"{step}, {amount / 1e6:.1f} M frames{target}", f"dellk accumulate-stats {flags} {ubm} {many}"
        agreement = functools.partial(mass_moved, reference)
        seconds_a_frame[step, target] = report(name, f"{command} out.ark", amount, peers, agreement, variables)


def exact():
    statistics(EXACT, trained(LARGE, PAPER_LISTS), "--exact", 1, 25)


def shortlist_counts(lists, copies):
    statistics("counts, hash {}, lists of {}".format(*lists), trained(LARGE, lists), "", copies, 25)


def first_order():
    for size, sample, copies in FIRST_ORDER_RUNS:
        statistics(f"first order, M = {size}", trained(size), "--first-order", copies, sample)


def selection_gains():
    """Whole commands again. Exact counts are screened in bytes too, so they are no slow baseline."""
    heading("Gaussian selection", "frames a second", "exact counts", "gain", "the paper's")
    for (step, target), seconds in seconds_a_frame.items():
        if step.startswith("counts") and (exact_seconds := seconds_a_frame.get((EXACT, target))):
            claimed = "6x" if step == "counts, hash {}, lists of {}".format(*PAPER_LISTS) else ""
            speeds = f"{1 / seconds:,.0f}", f"{1 / exact_seconds:,.0f}"
            row(step + target, *speeds, f"**{exact_seconds / seconds:.1f}x**", claimed)


def fine_accuracy(start, data):
    """ESLR by the paper's recipe, from the fine hash's lists and from exact counts of the same UBM."""
    options = "--kernels eslr --num-gauss {} --hash-size {} --shortlist-size {}".format(LARGE, *FINE_LISTS)
    heading("ESLR's counts", "EER", "minDCF")
    for name, flag in (("hash {}, lists of {}".format(*FINE_LISTS), "false"), ("exact", "true")):
        recipe = [f"{HERE.parent}/recipes/paper/run.sh", *options.split(), "--exact", flag, data, f"{Path.cwd()}/paper"]
        timed(f"cd {shlex.quote(start)}; {shlex.join(recipe)}", 2)  # DATA's paths may be relative
        figures = json.loads(timed("dellk eval --json paper/scores/eslr.txt paper/lists/trials").output)
        row(name, f"{figures['eer']:.2f}%", f"{figures['min_dcf']:.4f}")


def ubm():
    """Kaldi's steps are those of its sid/train_diag_ubm.sh, on 200,000 frames for the initialisation, not 500,000.

    They take minutes, so they run once, with the processor's widest vectors, for every row.
    """
    kaldi = timed(f"""
        gmm-global-init-from-feats --num-threads=1 --num-gauss={UBM_SIZE} --num-gauss-init={UBM_SIZE // 2} \
            --num-iters=20 scp:train.scp 0.dubm
        subsample-feats --n=5 scp:train.scp ark:fifth.ark
        gmm-gselect --n=30 0.dubm ark:fifth.ark ark:gselect.ark
        for step in 0 1 2 3; do
            gmm-global-acc-stats --gselect=ark:gselect.ark $step.dubm ark:fifth.ark acc
            gmm-global-est --remove-low-count-gaussians=false $step.dubm acc $((step + 1)).dubm
        done""")

    def held_out(name):
        script = f"dellk copy {name} held.dubm; gmm-global-get-frame-likes held.dubm scp:few.scp ark:/dev/null 2>&1"
        return float(re.findall(r"per frame = (\S+)", timed(script).output)[-1])

    def agreement():
        ours = held_out("out.ubm")
        assert ours > theirs - 0.5
        return f"held-out log-likelihood {ours:.3f}, Kaldi {theirs:.3f}"

    spread_sample(60)
    theirs, command = held_out("4.dubm"), f"dellk train-ubm --num-gauss {UBM_SIZE} --covariance diag train.scp out.ubm"
    for target, variables in TARGETS.items():
        report(f"train-ubm, M = {UBM_SIZE}, diagonal{target}", command, 1, {"Kaldi": (kaldi, 1)}, agreement, variables)


def svm():
    large = trained(LARGE, PAPER_LISTS)
    thirds = [
        (f"{key}-{i}", part)
        for key, frames in dellk.read_table("train.scp")
        for i, part in enumerate(np.array_split(frames, 3))
    ]
    dellk.write_table("background.scp", thirds[:NEGATIVES])
    keys = [line.split()[0] for line in Path(copied("test.scp", "enroll.scp", MODELS)).read_text().splitlines()]
    Path("utt2model").write_text("".join(f"{key} {key}\n" for key in keys))
    for part in ("background", "enroll"):
        timed(
            f"dellk accumulate-stats {large} {part}.scp - |"
            f"dellk make-supervectors --kernel eslr {large} - {part}.vec.ark",
            2,
        )
    svc = timed('python "$PEERS" svc_models background.vec.ark enroll.vec.ark python.npy')

    def agreement():
        tests, ours = (
            np.array([vector for _, vector in dellk.read_table(name)]) for name in ("enroll.vec.ark", "out.ark")
        )
        gap = np.abs(dellk.score(ours, tests) - dellk.score(np.load("python.npy"), tests)).max()
        assert gap < 0.05
        return f"scores within {gap:.0e} of SVC's"

    peers = {"NumPy + SVC": (svc, MODELS)}
    report(
        f"train-svm, {MODELS} models, {NEGATIVES} x {LARGE}",
        "dellk train-svm background.vec.ark enroll.vec.ark utt2model out.ark",
        MODELS,
        peers,
        agreement,
    )


def evaluation():
    random = np.random.default_rng(0)
    models, tests = np.divmod(np.arange(TRIALS), 5000)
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
    joined = timed("""export LC_ALL=C; ordered() { tr ' ' '\\t' <$1 | sed 's/\\t/,/' | sort -S 2G; }
        join -o 1.2,2.2 <(ordered scores) <(ordered key) | compute-eer -""")
    command = "dellk eval --json scores key"

    def agreement():
        ours, theirs = json.loads(timed(command).output)["eer"], float(joined.output)
        assert abs(ours - theirs) < 0.2
        return f"EER {ours:.3f}, Kaldi {theirs:.3f}"

    report(f"eval, {TRIALS / 1e6:g} M shuffled trials", command, 1, {"sort, join, compute-eer": (joined, 1)}, agreement)


ROWS = {
    "mfcc": mfcc,
    "exact": exact,
    "paper-lists": functools.partial(shortlist_counts, PAPER_LISTS, 4),
    "fine-lists": functools.partial(shortlist_counts, FINE_LISTS, 5),
    "first-order": first_order,
    "train-ubm": ubm,
    "train-svm": svm,
    "eval": evaluation,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", metavar="DATA WORK")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument(
        "--brief", action="store_true", help="only the statistics, on one core, with less for the peers"
    )
    parser.add_argument("--only", action="append", choices=[*ROWS, "fine-dcf"], help="repeat it for more rows")
    parser.add_argument("--fine-dcf", action="store_true", help="also run the paper's recipe on the fine lists")
    arguments = parser.parse_args()
    chosen = arguments.only or (["exact", "paper-lists", "fine-lists", "first-order"] if BRIEF else list(ROWS))
    start = os.getcwd()
    with workspace(arguments.folders, parser.format_usage(), 8000) as data:
        for part in ("train", "test"):
            make(f"{part}.scp", f"dellk extract-mfcc {part}.wav.scp {part}.scp")
        heading("step", "dellk", "MB", "2 threads", "peer", "peer's time", "MB", "ratio", "agreement")
        for name, run in ROWS.items():
            if name in chosen:
                run()
        print("\n* scaled up from a part of the input")
        if "exact" in chosen:
            selection_gains()
        if arguments.fine_dcf or "fine-dcf" in chosen:
            fine_accuracy(start, str(data))
