"""Settings of what is done with scores."""

from dellk.settings.base import MAX_SEED, Settings, setting


class NormSettings(Settings):
    top: int = setting(0, "Use only this many highest cohort scores (adaptive norm); 0 uses all.", high=1e9)


class CohortSettings(NormSettings):
    zt: bool = setting(False, "With both --cohort and --impostors: ZT-norm in place of S-norm.")


class CalibrationSettings(Settings):
    prior: float = setting(0.5, "Target prior that the two classes are weighted to.", low=1e-6, high=1 - 1e-6)


# (Ptarget, Cmiss, Cfa); a preset's figure is the mean over its operating points.
COST_PRESETS = {
    "sre06": [(0.01, 10.0, 1.0)],
    "sre08": [(0.01, 10.0, 1.0)],
    "sre10": [(0.001, 1.0, 1.0)],
    "sre16": [(0.01, 1.0, 1.0), (0.005, 1.0, 1.0)],
    "sre18": [(0.01, 1.0, 1.0), (0.005, 1.0, 1.0)],
    "sre18-vast": [(0.05, 1.0, 1.0)],
    "sre21": [(0.01, 1.0, 1.0), (0.05, 1.0, 1.0)],
    "voxceleb": [(0.01, 1.0, 1.0)],
    "voxsrc": [(0.05, 1.0, 1.0)],
}


class CostSettings(Settings):
    costs: str = setting("sre06", "The evaluation whose detection cost to use.", choices=tuple(COST_PRESETS))
    p_target: float | None = setting(None, "Target prior, in place of the preset's.", low=1e-12, high=1 - 1e-12)
    c_miss: float | None = setting(None, "Cost of a miss, in place of the preset's.", low=1e-12, high=1e12)
    c_fa: float | None = setting(None, "Cost of a false alarm, in place of the preset's.", low=1e-12, high=1e12)

    @property
    def operating_points(self) -> list[tuple[float, float, float]]:
        points = [
            (self.p_target or p, self.c_miss or miss, self.c_fa or fa) for p, miss, fa in COST_PRESETS[self.costs]
        ]
        return list(dict.fromkeys(points))

    def describe(self) -> str:
        return "; ".join("Ptarget {:g}, Cmiss {:g}, Cfa {:g}".format(*point) for point in self.operating_points)


class EvalSettings(Settings):
    eer_method: str = setting(
        "interpolated", "Where to read the EER; see docs/scores.md.", choices=("interpolated", "rocch", "kaldi")
    )
    missing: str = setting(
        "error",
        "For a trial without a score: stop, count it as rejected, or leave it out.",
        choices=("error", "reject", "drop"),
    )
    llr: bool = setting(False, "Take the scores as log-likelihood ratios, and add actual DCF, Cllr and minCllr.")
    bootstrap: int = setting(
        0, "Resample speakers this many times, for 95% intervals and paired differences.", high=1e6
    )
    seed: int = setting(0, "Seed of the resampling.", high=MAX_SEED)
