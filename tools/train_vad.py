"""Train the speech detector, and write dellk/frontend/vad_weights.npz.

usage: python tools/train_vad.py SHARED WORK

Run it from the project's root, with PyTorch and ONNX Runtime installed, on Debian. SHARED has the three corpora, rooms/
and noises/. WORK receives the downloads and the decoded audio. Silero VAD (MIT) labels the clean training speech, and
the network learns those labels from speech in rooms, noise and music. benchmarks/vad.py checks it on other audio.
"""

import argparse
import itertools
import os
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import vad_sounds
from scipy.signal import fftconvolve

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend import vad
from dellk.frontend.resample import resampled
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import read_utterances

RATE, STEP = 8000, 240
CHANNELS, BATCH_STEPS = 48, 4096
SILERO = "silero-vad==6.3"
# Debian's packages, and the files in each that hold no speech.
MUSIC = {
    "drascula-music": "**/*.ogg",
    "fretsonfire-songs-sectoid": "**/*.ogg",
    "frozen-bubble-data": "**/*zik*.ogg",
    "hyperrogue-music": "**/music/*.ogg",
    "planetblupi-music-ogg": "**/*.ogg",
    "singularity-music": "**/*.ogg",
    "wesnoth-1.16-music": "**/*.ogg",
}
EFFECTS = {
    "lincity-ng-data": "**/*.wav",
    "sonic-pi-samples": "**/*.flac",
    "tuxpaint-stamps-default": "**/stamps/[ah]*/**/*.ogg",
}

Random = np.random.Generator
Clip = np.ndarray  # float16 (steps, STEP + 1): each step's samples, and then its label


class Silero:
    def __init__(self, work: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        if not list(work.glob("silero_vad-*.whl")):
            subprocess.run([sys.executable, "-m", "pip", "download", "--no-deps", "-d", work, SILERO], check=True)
        model = zipfile.ZipFile(next(work.glob("silero_vad-*.whl"))).read(
            "silero_vad/data/silero_vad_16k_sequence.onnx"
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options)

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        """The probability of speech at each of dellk's steps."""
        wide = np.pad(resample(samples * (0.5 / (np.abs(samples).max() + 1e-9)), rate, 16000), (64, 512))
        frames = np.lib.stride_tricks.sliding_window_view(wide, 576)[::512].copy()
        state = np.zeros((1, 1, 128), np.float32)
        chances = self._session.run(["speech_probs"], {"input": frames, "h": state, "c": state})[0].ravel()
        steps = np.arange(len(samples) / rate / vad.STEP_SECONDS + 1)
        return np.interp(steps * vad.STEP_SECONDS, np.arange(len(chances)) * 0.032, chances)


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    return np.concatenate(list(resampled([samples.astype(np.float32)], rate, new_rate)))


def read(source: Path | str, seconds: float) -> tuple[np.ndarray, int]:
    """The start of a file's first channel."""
    with open_recording(str(source)) as recording:
        blocks = []
        for block in recording.stretch(channel=0):
            blocks.append(block)
            if sum(map(len, blocks)) > seconds * recording.rate:
                break
        return np.concatenate(blocks)[: int(seconds * recording.rate)], recording.rate


def as_clip(samples: np.ndarray, rate: float, labels: np.ndarray | float) -> Clip:
    """At 8 kHz, with a power of 1 where it is loud."""
    samples = resample(samples, rate, RATE)
    steps = samples[: len(samples) // STEP * STEP].reshape(-1, STEP)
    level = np.sqrt(np.sum(steps.var(axis=1) ** 2) / (np.sum(steps.var(axis=1)) + 1e-12)) + 1e-6
    return np.column_stack([steps / level, np.resize(labels, len(steps))]).astype(np.float16)


def speech_clips(shared: Path, silero: Silero) -> Iterator[Clip]:
    for corpus, every in (("libri8k", 1), ("ocean16k", 2), ("voice16k", 1)):
        sources = dict.fromkeys(utterance.source for utterance in read_utterances(f"{shared}/{corpus}/data/train", ""))
        for source in list(sources)[::every]:
            samples, rate = read(source, 10)
            chances = silero(samples, rate)
            if chances.max() > 0.9:
                # Silero is late at onsets, and --vad-range takes out what is quiet, so the labels reach further.
                yield as_clip(
                    samples, rate, np.lib.stride_tricks.sliding_window_view(np.pad(chances, (1, 3)), 5).max(1)
                )


def voice_clips(random: Random) -> Iterator[Clip]:
    """The voices of `dellk synthesize`, which the tutorial takes for speech."""
    for _ in range(600):
        yield as_clip(Voice.draw(random, random.uniform(0, 5)).speak(4, random), RATE, 1.0)


def debian_files(work: Path, packages: dict[str, str]) -> Iterator[Path]:
    folder = work / "debian"
    folder.mkdir(parents=True, exist_ok=True)
    for package, pattern in packages.items():
        if not (folder / package).exists():
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            subprocess.run(["dpkg", "-x", next(folder.glob(f"{package}_*.deb")), folder / package], check=True)
        # Tux Paint's descriptions are spoken.
        yield from (path for path in sorted((folder / package).glob(pattern)) if "_desc" not in path.name)


def other_clips(paths: Iterator[Path], silero: Silero) -> Iterator[Clip]:
    """Each file that Silero finds no voice in, at three speeds."""
    for path in paths:
        try:
            samples, rate = read(path, 60)
        except DellkError as error:
            print(f"leaving out {path}: {error}", file=sys.stderr)
            continue
        samples = resample(samples, rate, 12000)
        if len(samples) > 3000 and samples.any() and np.mean(silero(samples, 12000) > 0.5) < 0.1:
            yield from (as_clip(samples, speed, 0.0) for speed in (9600, 12000, 15000))


def cached(path: Path, clips: Callable[[], Iterator[Clip]]) -> list[Clip]:
    if not path.exists():
        made = list(clips())
        np.savez(path, steps=np.concatenate(made), ends=np.cumsum([len(clip) for clip in made]))
    with np.load(path) as stored:
        print(
            f"{path.stem}: {len(stored['ends'])} clips, {stored['ends'][-1] * vad.STEP_SECONDS / 3600:.1f} h",
            flush=True,
        )
        return np.split(stored["steps"], stored["ends"][:-1])


class Mixer:
    """Draws training examples."""

    def __init__(self, shared: Path, work: Path) -> None:
        self.random = random = np.random.default_rng(0)
        silero = Silero(work)
        noises = sorted(shared.glob("noises/*/[1-4]-*"))  # ESC-10's fifth fold is kept for the check
        self.speech = cached(work / "speech.npz", lambda: speech_clips(shared, silero))
        self.voices = cached(work / "voices.npz", lambda: voice_clips(np.random.default_rng(1)))
        self.music = cached(work / "music.npz", lambda: other_clips(debian_files(work, MUSIC), silero))
        effects = itertools.chain(noises, debian_files(work, EFFECTS))
        self.noises = cached(work / "noises.npz", lambda: other_clips(effects, silero))
        sounds = (vad_sounds.draw(np.random.default_rng(seed), 4) for seed in range(3600))
        self.synthetic = cached(work / "synthetic.npz", lambda: (as_clip(sound, RATE, 0.0) for sound in sounds))
        rooms = [resample(*read(path, 0.5), RATE) for path in sorted(shared.glob("rooms/*.flac"))]
        self.rooms = [room[np.abs(room).argmax() :] / np.linalg.norm(room) for room in rooms]
        self.hiss = random.standard_normal(1 << 20).astype(np.float32)

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Inputs (examples, bands, steps) and labels (examples, steps). Some batches are as short as one word."""
        steps = self.random.choice([16, 32, 64, 128], p=[0.06, 0.09, 0.25, 0.6])
        samples, labels = zip(*(self._example(steps) for _ in range(BATCH_STEPS // steps)), strict=True)
        powers = vad.band_spectra(RATE).energies(np.pad(np.concatenate(samples), (1, STEP)), BATCH_STEPS)
        inputs = [
            vad.network_input(part * np.append(self._channel(), 1).astype(np.float32)[:, None], steps)
            for part in np.split(powers, len(samples), axis=1)
        ]
        return np.array(inputs)[:, vad.PADDING : vad.PADDING + steps].mT, np.array(labels)

    def _example(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        random = self.random
        if random.random() < 0.55:
            samples, labels = self._talk(steps)
            beneath = random.uniform(5, 35)  # dB
        else:
            samples, labels = self._other(steps), np.zeros(steps, np.float32)
            beneath = random.uniform(0, 30)
        if steps >= 64 and random.random() < 0.2:  # speech begins or ends, beside silence or another sound
            cut = random.integers(steps)
            part = slice(cut) if random.random() < 0.5 else slice(cut, None)
            samples[part], labels[part] = self._other(steps)[part] * random.choice([0, 0.03, 0.3, 1, 2]), 0
        samples = samples.ravel()
        if random.random() < 0.2:
            samples = fftconvolve(samples, self.rooms[random.integers(len(self.rooms))][: len(samples)])[: len(samples)]
        if random.random() < 0.5:
            samples += self._other(steps).ravel() * 10 ** (-beneath / 20)
        if random.random() < 0.5:
            start = random.integers(len(self.hiss) - len(samples))
            samples += self.hiss[start : start + len(samples)] * 10 ** (-random.uniform(10, 70) / 20)
        if random.random() < 0.05:
            samples = np.clip(samples * random.uniform(1, 10), -2, 2)
        return samples, labels

    def _talk(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        random = self.random
        if random.random() < 0.08:
            return self._excerpt(self.voices, steps)
        if random.random() < 0.15:  # faster and higher, like a small child
            speed = random.uniform(1.05, 1.3)
            samples, labels = self._excerpt(self.speech, int(steps * speed) + 1)
            samples = np.interp(np.arange(steps * STEP) * speed, np.arange(samples.size), samples.ravel())
            samples = samples.astype(np.float32).reshape(steps, STEP)
            labels = labels[(np.arange(steps) * speed).astype(int)]
        else:
            samples, labels = self._excerpt(self.speech, steps)
        power = samples.var(axis=1)
        labels[(power > 0.1) & (labels < 0.5)] = 0.5  # Silero misses some children, so these are in doubt
        if steps >= 32 and random.random() < 0.3:  # one word or two, in near silence
            centre = np.argmax(power * labels * random.random(steps))
            inside = np.abs(np.arange(steps) - centre) <= random.integers(4, 16)
            gains = np.convolve(np.where(inside, 1, 0.002), [0.15, 0.7, 0.15], "same") ** 2
            samples *= np.interp(np.arange(samples.size) / STEP - 0.5, np.arange(steps), gains).reshape(steps, STEP)
            labels *= np.convolve(inside, np.ones(5), "same") > 0
        return samples, labels

    def _other(self, steps: int) -> np.ndarray:
        clips = [self.music, self.noises, self.synthetic][self.random.choice(3, p=[0.38, 0.29, 0.33])]
        return self._excerpt(clips, steps)[0]

    def _excerpt(self, clips: list[Clip], steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Samples (steps, STEP) and labels. A clip that is too short repeats."""
        clip = clips[self.random.integers(len(clips))]
        start = self.random.integers(max(len(clip) - steps, 0) + 1)
        rows = torch.from_numpy(clip.take(np.arange(start, start + steps), 0, mode="wrap")).float().numpy()
        return rows[:, :STEP].copy(), rows[:, STEP].copy()

    def _channel(self) -> np.ndarray:
        """Power gains for the bands: a random microphone, and often a telephone's band or a narrower one."""
        random, hertz = self.random, (vad.BAND_EDGES[1:] + vad.BAND_EDGES[:-1]) / 2
        decibels = np.interp(np.arange(len(hertz)), np.linspace(0, len(hertz), 6), random.normal(0, 4, 6))
        gains = 10 ** (decibels / 10) * hertz ** random.normal(0, 0.6)
        if random.random() < 0.4:
            gains /= 1 + (random.uniform(150, 400) / hertz) ** random.uniform(4, 16)
            gains /= 1 + (hertz / random.choice([1900, 2700, 3400], p=[0.05, 0.1, 0.85])) ** random.uniform(16, 80)
        return gains / gains.max()


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Conv1d(len(vad.BAND_EDGES) - 1, CHANNELS, 3, padding=1)
        self.residual = torch.nn.ModuleList(
            torch.nn.Conv1d(CHANNELS, CHANNELS, 3, padding=dilation, dilation=dilation) for dilation in (1, 2, 4, 8, 16)
        )
        self.last = torch.nn.Conv1d(CHANNELS, 1, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.first(inputs).relu()
        for layer in self.residual:
            hidden = hidden + layer(hidden).relu()
        return self.last(hidden)[:, 0]

    def save(self, path: Path) -> None:
        def rows(layer: torch.nn.Module) -> np.ndarray:
            return torch.column_stack([layer.weight.flatten(1), layer.bias]).detach().half().numpy()

        np.savez(path, first=rows(self.first), residual=[*map(rows, self.residual)], last=rows(self.last)[0])


def train(mixer: Mixer, updates: int) -> Network:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    network, losses = Network(), []
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=updates, pct_start=0.1)
    for update in range(1, updates + 1):
        inputs, labels = map(torch.from_numpy, mixer.batch())
        loss = torch.nn.functional.binary_cross_entropy_with_logits(network(inputs), labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if update % 200 == 0:
            print(f"update {update}: loss {np.mean(losses[-200:]):.4f}", flush=True)
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--updates", type=int, default=6000)
    parser.add_argument("--output", type=Path, default=vad.WEIGHTS)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    train(Mixer(arguments.shared, arguments.work), arguments.updates).save(arguments.output)
