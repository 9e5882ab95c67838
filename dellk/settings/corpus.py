"""Settings that turn a corpus into an experiment."""

from dellk.settings.base import MAX_SEED, Settings, setting


class ProtocolSettings(Settings):
    eval_share: float = setting(0.3, "Fraction of the speakers to enrol and test.", high=1)
    cohort_share: float = setting(
        0.25, "Fraction of the training speakers who go into the cohort and not the background.", high=1
    )
    models_per_speaker: int = setting(3, "Sessions of an evaluation speaker that each enrol a model.", low=1, high=1e6)
    nontargets: int = setting(200, "Maximum number of nontarget models to try on each test.", low=1, high=1e9)
    seed: int = setting(0, "Seed of the split.", high=MAX_SEED)


class SynthesisSettings(Settings):
    speakers: int = setting(80, "Number of voices.", low=1, high=100_000)
    recordings: int = setting(6, "Recordings of each voice, each on its own channel.", low=1, high=1000)
    seconds: float = setting(12.0, "Length of a recording.", low=1, high=600)
    distinctness: float = setting(1.0, "How much the voices differ from each other.", high=4)
    seed: int = setting(0, "Seed of the voices.", high=MAX_SEED)
