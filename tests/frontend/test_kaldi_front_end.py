"""extract-mfcc --kaldi, the energy VAD and sliding CMN, against Kaldi's own programs."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from dellk.corpus.voices import Voice
from dellk.frontend.features import FrontEnd
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from support import ROOT, dellk, refused, sh, write

SRE = "--sample-frequency=8000 --frame-length=20 --low-freq=20 --high-freq=3700 --num-ceps=20"
CONFS = {
    "defaults": "",
    "sre": SRE,
    "voxceleb": "--sample-frequency=16000 --low-freq=20 --high-freq=7600 --num-mel-bins=30 --num-ceps=30",
    "wsj": "--use-energy=false",
    "hires": "--use-energy=false --num-mel-bins=40 --num-ceps=40 --low-freq=20 --high-freq=-400",
    "floored": "--energy-floor=1 --window-type=blackman --cepstral-lifter=0 --preemphasis-coefficient=0.5",
    "odd frames": "--frame-length=25.7 --frame-shift=9.2 --window-type=sine --vtln-low=60 --raw-energy=true",
    "downsampled": "--sample-frequency=11025 --allow-downsample=true --window-type=hamming",
    "upsampled": "--sample-frequency=22050 --allow-upsample=true --high-freq=7000 --window-type=rectangular",
}
VAD = "--vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5"
SID = "--delta-order=2 --delta-window=3 --norm-vars=false --center=true --cmn-window=300"


def conf(name, options):
    return write(name, "# A comment.\n" + "".join(f"{option} # another\n" for option in options.split()))


def recordings(rate, random):
    """Speech on an offset, speech with digital silence, and a scrap."""
    speech = resample_poly(Voice.draw(random).speak(5, random), rate // 8000, 1) / 2
    speech += 0.002 * random.standard_normal(len(speech))
    takes = {"offset": speech[:-37] + 0.1, "paused": np.insert(speech, rate, np.zeros(rate)), "scrap": speech[:451]}
    for key, samples in takes.items():
        soundfile.write(f"{key}.wav", samples, rate)
    return write("wav.scp", "".join(f"{key} {key}.wav\n" for key in takes))


def assert_same(ours, theirs, tolerance):
    ours, theirs = dict(read_table(ours)), dict(read_table(theirs))
    assert list(ours) == list(theirs) != []
    for key in ours:
        assert ours[key].shape == theirs[key].shape
        np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance)


@pytest.mark.parametrize("name", CONFS)
@pytest.mark.parametrize("snip", ["true", "false"])
def test_cepstra_are_kaldis(kaldi, name, snip, random):
    recordings(8000 if name == "sre" else 16000, random)
    conf("mfcc.conf", f"{CONFS[name]} --snip-edges={snip}")
    dellk("extract-mfcc", "--kaldi", "--dither=0", "--config", "mfcc.conf", "wav.scp", "ours.ark")
    sh("compute-mfcc-feats --dither=0 --config=mfcc.conf scp:wav.scp ark:theirs.ark")
    assert_same("ours.ark", "theirs.ark", 0.01)


@pytest.mark.parametrize("vad", [VAD, f"{VAD} --vad-proportion-threshold=0.12 --vad-frames-context=2"])
def test_the_features_of_kaldis_speaker_recipes(kaldi, vad, random):
    recordings(8000, random), conf("mfcc.conf", f"{SRE} --dither=0"), conf("vad.conf", vad)
    sh("""
        compute-mfcc-feats --dither=0 --config=mfcc.conf scp:wav.scp ark:mfcc.ark
        compute-vad --config=vad.conf ark:mfcc.ark ark:vad.ark
        add-deltas --delta-window=3 --delta-order=2 ark:mfcc.ark ark:- |
            apply-cmvn-sliding --norm-vars=false --center=true --cmn-window=300 ark:- ark:- |
            select-voiced-frames ark:- ark:vad.ark ark:theirs.ark
    """)
    dellk("extract-mfcc", "--kaldi", "--config=mfcc.conf", "--config=vad.conf", *SID.split(), "wav.scp", "audio.ark")
    dellk("finish-feats", "--kaldi", "--config=vad.conf", *SID.split(), "mfcc.ark", "cepstra.ark")
    assert_same("audio.ark", "theirs.ark", 0.01)
    assert_same("cepstra.ark", "theirs.ark", 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        "--center=false",
        "--cmn-window=50 --min-cmn-window=20 --norm-vars=true",
        "--cmn-window=20 --min-cmn-window=150",
        "--cmn-window=151 --center=true --norm-vars=true",
        "--cmn-window=1 --center=true --norm-vars=true",
    ],
)
def test_sliding_cmn_is_kaldis(kaldi, feats, options):
    dellk("finish-feats", "--kaldi", *options.split(), "feats.ark", "ours.ark")
    assert_same("ours.ark", f"ark:apply-cmvn-sliding {options} ark:feats.ark ark:- |", 1e-4)


@pytest.mark.parametrize(("context", "proportion"), [(0, 0.6), (2, 0.6), (5, 0.3), (7, 0.2)])
def test_the_energy_vad_is_kaldis(kaldi, feats, context, proportion):
    options = f"--vad-energy-threshold=0.2 --vad-frames-context={context} --vad-proportion-threshold={proportion}"
    dellk("finish-feats", "--kaldi", *options.split(), "feats.ark", "ours.ark")
    sh(f"compute-vad {options} ark:feats.ark ark:- | select-voiced-frames ark:feats.ark ark:- ark:theirs.ark")
    assert_same("ours.ark", "theirs.ark", 0)


def test_the_api_and_a_ubm_carry_kaldis_front_end(random):
    recordings(8000, random)
    dellk("extract-mfcc", "--kaldi", *f"{SRE} {VAD} {SID}".split(), "wav.scp", "feats.ark")
    front_end = FrontEnd.like_kaldi(
        sample_frequency=8000,
        frame_length=20,
        high_freq=3700,
        num_ceps=20,
        vad_method="energy",
        vad_energy_threshold=5.5,
        delta_order=2,
        delta_window=3,
        cmvn="sliding",
        center=True,
        cmn_window=300,
    )
    np.testing.assert_allclose(front_end(*soundfile.read("offset.wav")), next(read_table("feats.ark"))[1], atol=0.5)
    dellk("train-ubm", "--num-gauss", 2, "feats.ark", "ubm")
    dellk("accumulate-stats", "ubm", "feats.ark", "stored.ark"), dellk("extract-stats", "ubm", "wav.scp", "direct.ark")
    assert_same("direct.ark", "stored.ark", 0.01)


class TestDither:
    @pytest.fixture(autouse=True)
    def half_muted(self, in_temporary_folder, random):
        soundfile.write("a.wav", np.append(Voice.draw(random).speak(10, random), np.zeros(80_000)), 8000)
        write("wav.scp", "a a.wav\nb a.wav\n")

    def cepstra(self, *options):
        dellk("extract-mfcc", "--kaldi", *SRE.split(), *options, "wav.scp", "ours.ark")
        return dict(read_table("ours.ark"))

    @pytest.mark.parametrize("options", ["", "--dither=0.1", "--use-energy=false"])
    def test_digital_silence_has_kaldis_cepstra(self, kaldi, options):
        theirs = next(read_table(f"ark:compute-mfcc-feats {SRE} {options} scp:wav.scp ark:- |"))[1][1010:]
        ours = self.cepstra(*options.split())["a"][1010:]
        assert np.all(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.25 * theirs.std(axis=0))
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2)

    def test_the_key_alone_seeds_it(self):
        both = self.cepstra()
        assert not np.array_equal(both["a"], both["b"])
        np.testing.assert_array_equal(self.cepstra("--job=2/2")["b"], both["b"])

    def test_a_front_end_that_was_stored_without_the_setting_has_no_dither(self):
        state = FrontEnd.like_kaldi(sample_frequency=8000, frame_length=20, high_freq=3700, num_ceps=20).state()
        del state.settings["mfcc"]["dither"]
        older = FrontEnd.from_state(state)
        assert older.state().fingerprint == state.fingerprint
        np.testing.assert_array_equal(older(*soundfile.read("a.wav")), self.cepstra("--dither=0")["a"])


class TestOptions:
    @pytest.fixture(autouse=True)
    def audio(self, in_temporary_folder, random):
        soundfile.write("a.wav", Voice.draw(random).speak(2, random), 8000)
        write("data/wav.scp", "a a.wav\n")

    def shape(self, *options):
        dellk("extract-mfcc", *options, "data", "out.ark")
        return next(read_table("out.ark"))[1].shape

    @pytest.mark.parametrize("options", [*CONFS.values(), VAD])
    def test_a_kaldi_conf_needs_the_flag(self, options):
        assert "add --kaldi" in refused("extract-mfcc", "--config", conf("c.conf", options), "data", "out.ark")

    def test_dellks_own_confs_and_command_lines_need_none(self):
        for path in (ROOT / "conf/front_ends").glob("*.conf"):
            narrow = str(path).replace(".wide", "")
            for rate in (11025, 16000) if narrow != str(path) else (8000,):
                self.shape("--config", narrow, "--config", path, "--sample-frequency", rate, "--allow-upsample")
        assert self.shape("--num-ceps=13", "--dither=1", "--allow-downsample")[1] == 39
        assert self.shape("--config", conf("c.conf", "--num-ceps=13 --kaldi=false"))[1] == 39
        assert self.shape("--kaldi=false", "--config", conf("c.conf", "--num-ceps=13"))[1] == 39

    def test_nothing_is_finished_unless_asked(self):
        assert self.shape("--config", conf("c.conf", f"{SRE} --kaldi")) == (199, 20)
        frames, columns = self.shape("--kaldi", *SRE.split(), "--delta-order=1", "--vad-range=5")
        assert frames < 150 and columns == 40

    def test_a_conf_without_a_rate_means_16_khz(self):
        assert "--allow-upsample" in refused("extract-mfcc", "--kaldi", "data", "out.ark")

    @pytest.mark.parametrize("option", ["--htk-compat=true", "--vtln-warp=0.9", "--raw-energy=false", "--utt2spk=x"])
    def test_what_is_not_supported_is_refused(self, option):
        assert f"{option} is not supported" in refused("extract-mfcc", "--kaldi", option, "data", "out.ark")

    def test_every_option_of_kaldis_is_known(self, kaldi):
        lines = sh("compute-mfcc-feats --help").stderr.splitlines()
        pairs = [(line.split()[0], line.rpartition("= ")[2].strip('")')) for line in lines if line.startswith("  --")]
        options = [f"{name}={value}" for name, value in pairs if name not in ("--config", "--help")]
        assert len(options) > 30 and self.shape("--kaldi", *options, "--sample-frequency=8000") == (198, 13)

    def test_a_directorys_vad_scp_is_used_or_mentioned(self):
        write_table("data/vad.scp", [("a", (np.arange(198) < 50).astype("f4"))])
        assert "add --vad data/vad.scp" in dellk("extract-mfcc", "data", "out.ark").stderr
        dellk("extract-mfcc", "--kaldi", "--sample-frequency=8000", "data", "data/feats.scp")
        Path("data/wav.scp").unlink()
        assert "dellk finish-feats data FEATS" in refused("extract-mfcc", "data", "out.ark")
        dellk("finish-feats", "data", "out.ark")
        assert next(read_table("out.ark"))[1].shape == (50, 39)
