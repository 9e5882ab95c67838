"""False accepts, false rejects and undecided trials at the default threshold.

usage: decisions.py MODEL DATA [OTHER_MODEL OTHER_DATA]

Each MODEL was trained on the DATA after it. Half the speakers of DATA/test adapt it, and the others are tested.
"""

import itertools
import os
import sys
from dataclasses import replace
from functools import cache

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from harness import heading, row
from scipy.signal import lfilter, oaconvolve

import dellk
from dellk.corpus.protocol import grouped
from dellk.deploy import decision
from dellk.io.audio import open_recording
from dellk.io.lists.parts import optional_map, read_part

FILES, FILE_SECONDS, ADAPTING_FILES = 20, 5, 6


class Corpus:
    """Each speaker's audio as files of up to 5 s, in two sides that share no recording."""

    def __init__(self, data):
        self.name, self.sides, self.groups = os.path.normpath(data).removesuffix("/data").split("/")[-1], {}, {}
        ages, single = optional_map(f"{data}/test", "spk2age", "SPEAKER AGE"), set()
        for name, clips in grouped((clip for clip, _ in read_part(f"{data}/test")), lambda clip: clip.speaker).items():
            recordings = list(grouped(clips, lambda clip: clip.recording).values())
            recordings = [own for own in recordings if own[0].recording[:9] != "4446-2271"]  # it matches nothing
            if len(recordings) < 2:  # such a speaker gives no target trials, but can adapt
                recordings = [recordings[0][::2], recordings[0][1::2]]
                single.add(name)
            middle = len(recordings) * 3 // 5
            self.sides[name] = [self.files(own) for own in (recordings[:middle], recordings[middle:])]
            self.groups[name] = clips[0].sex, int(ages.get(name, 18)) < 18
        several = sorted(self.sides.keys() - single, key=lambda name: (self.groups[name], name))
        self.tested = [several[int(place)] for place in np.linspace(0, len(several) - 1, len(self.sides) // 2)]
        self.adapting = sorted(self.sides.keys() - set(self.tested))

    def files(self, recordings):
        found = []
        for own in recordings:
            with open_recording(own[0].source) as recording:
                self.rate = recording.rate
                for clip in own if len(found) < FILES else ():
                    samples = np.concatenate(list(recording.stretch(clip.start, clip.end)))
                    found += np.array_split(samples, max(len(samples) // (FILE_SECONDS * self.rate), 1))
                    if len(found) >= FILES:
                        break
        return found[:FILES]


def noise_like(samples, length, decibels, random):
    noise = lfilter([1], [1, -0.9], random.standard_normal(length))
    return noise * samples.std() / noise.std() * 10 ** (-decibels / 20)


def altered(samples, rate, place, random):
    if place == "room":  # one for everybody: 0.4 s to fall by 60 dB, and as much echo as direct sound
        length = int(0.4 * rate)
        response = np.random.default_rng(0).standard_normal(length) * 1e-3 ** (np.arange(length) / length)
        return oaconvolve(samples, np.append(1, response / np.linalg.norm(response)))[: len(samples)]
    if place == "noise":
        return samples + noise_like(samples, len(samples), 10, random)
    if place == "pauses":
        parts = np.array_split(samples, 4)
        return np.concatenate([own for part in parts for own in (noise_like(samples, 4 * rate, 10, random), part)])
    return samples


class Bench:
    """One model on one corpus."""

    def __init__(self, model, corpus):
        self.model, self.corpus, self.random = model, corpus, np.random.default_rng(0)
        self.heard, self.adapted = cache(self.heard), cache(self.adapted)

    def heard(self, name, side, seconds, number, place):
        """A side's file of that number or, given `seconds`, that stretch of all its files joined."""
        files, rate = self.corpus.sides[name][side], self.corpus.rate
        pieces = np.split(tape := np.concatenate(files), range(0, len(tape), seconds * rate))[1:] if seconds else files
        if number >= len(pieces) or len(pieces[number]) < 0.8 * seconds * rate:
            return None
        try:
            return self.model.hear((altered(pieces[number], rate, place, self.random), rate))
        except dellk.DellkError:
            return None

    def adapted(self, place):
        """With labels and without, on six files of each speaker."""
        corpus = self.corpus
        files = [
            (name, (altered(samples, corpus.rate, place, self.random), corpus.rate))
            for name in corpus.adapting
            for pair in zip(*(side[: ADAPTING_FILES // 2] for side in corpus.sides[name]), strict=False)
            for samples in pair
        ]
        names, audio = zip(*files, strict=True)
        return [dellk.adapt(self.model, audio, labels).verifier for labels in (names, None)]

    def cells(self, enrolment_seconds, files, test_seconds, places=("", ""), adapted_in="", least=0):
        """Each side of each tested speaker is enrolled, and tried on the other side of all the speakers."""
        names, groups = self.corpus.tested, self.corpus.groups
        enrolments, tests = {}, {}
        for name, side in itertools.product(names, (0, 1)):
            own = [self.heard(name, side, enrolment_seconds, number, places[0]) for number in range(files)]
            if own[-1] and sum(one.speech[0] for one in own if one) >= least:
                enrolments[name, side] = [one for one in own if one]
            for number in range(3 if test_seconds <= FILE_SECONDS else 2):
                if (one := self.heard(name, side, test_seconds, number, places[1])) and one.speech[0] >= least:
                    tests[name, side, number] = one
        scores = self.model.scores(self.model.models(list(enrolments.values())), list(tests.values()))
        trials = [
            (scores[row, column], np.array([one.speech for one in enrolments[model]]), tests[test], model[0] == test[0])
            for (row, model), (column, test) in itertools.product(enumerate(enrolments), enumerate(tests))
            if model[1] != test[1] and groups[model[0]] == groups[test[0]]
        ]
        verifiers = [self.model, replace(self.model, familiar=True), *self.adapted(adapted_in)]
        targets = sum(trial[-1] for trial in trials)
        return [f"{targets} + {len(trials) - targets}", *(rates(verifier, trials) for verifier in verifiers)]


def rates(verifier, trials):
    scores, enrolled, tests, is_target = zip(*trials, strict=True)
    answers = verifier.decisions(np.array(scores), enrolled, [test.speech for test in tests])
    answers, is_target = np.array([answer for _, _, answer, _ in answers]), np.array(is_target)
    shares = (answers[~is_target] == decision.ACCEPT, *(answers[is_target] == one for one in ("reject", "undecided")))
    return " / ".join(f"{100 * share.mean():.{digits}f}" for share, digits in zip(shares, (1, 0, 0), strict=True))


# Seconds of each enrolment file (0 for the files as they are), their number, and seconds of the test.
ROWS = {
    "one file on each side": (0, 1, 0),
    "3 s tests": (30, 1, 3),
    "5 s tests": (30, 1, 5),
    "20 s tests": (30, 1, 20),
    "15 s of speech or more on each side": (30, 1, 28, ("", ""), "", 15),
    "1 enrolment file, 20 s tests": (0, 1, 20),
    "5 enrolment files": (0, 5, 20),
    "12 enrolment files": (0, 12, 20),
    "12 enrolment files, one file as the test": (0, 12, 0),
}
DISTURBED = {
    "noisy pauses": (30, 1, 20, ("", "pauses")),
    "shared room": (30, 1, 20, ("room", "room")),
    "shared room, adapted in it": (30, 1, 20, ("room", "room"), "room"),
    "shared noise": (30, 1, 20, ("noise", "noise")),
    "shared noise, adapted in it": (30, 1, 20, ("noise", "noise"), "noise"),
}


def main(paths):
    models, corpora = list(map(dellk.load_verifier, paths[::2])), list(map(Corpus, paths[1::2]))
    print("Cells: % of impostors accepted / % of targets rejected / % of targets undecided.")
    for (model, home), corpus in itertools.product(zip(models, corpora, strict=True), corpora):
        title = f"{home.name}'s model on {corpus.name}"
        try:
            model.hear((np.concatenate(corpus.sides[corpus.tested[0]][0]), corpus.rate))
        except dellk.DellkError as error:
            print(f"\n{title} is refused: {error}")
            continue
        bench = Bench(model, corpus)
        heading(title, "trials", "as exported", "declared familiar", "adapted with labels", "without labels")
        for name, sizes in (ROWS | DISTURBED if corpus is home else ROWS).items():
            row(name, *bench.cells(*sizes))


if __name__ == "__main__":
    main(sys.argv[1:]) if len(sys.argv) in (3, 5) else sys.exit(__doc__)
