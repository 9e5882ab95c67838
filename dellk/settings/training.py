"""Settings of the best system's training."""

import os
import re

from dellk.errors import DellkError
from dellk.settings.augmentation import RecordedConditions
from dellk.settings.base import Settings, setting


class FoldSettings(Settings):
    folds: int = setting(3, "Groups of training speakers, each held out in turn.", low=2, high=1000)


class TrainSettings(FoldSettings, RecordedConditions):
    extractors: str = setting(
        "short_gsv short_eslr short_mel_gsv short_mel_eslr warped_gsv warped_eslr mel_gsv mel_eslr mel_pooled",
        "The candidates, each named FRONT_END_KIND. The kind is gsv, eslr or pooled.",
    )
    systems: str = setting("", "Keep only the extractors of these front ends. A front end that has none gets gsv.")
    copies: str = setting("auto", "Augmentations, as names of files in conf/copies; auto goes by the enrolments.")
    nap_rank: str = setting("160", "The rank of the NAP before cosine scoring. Several give a candidate each.")
    pieces: int = setting(2500, "Cut the training speech into at most this many chunks.", low=10, high=1e7)
    num_gauss: int = setting(0, "Gaussians in each GSV UBM; 0 sizes them to the speech.", high=1 << 16)
    codebook_size: int = setting(0, "Gaussians in each codebook; 0 sizes them to the speech.", high=1 << 16)
    codebooks: int = setting(8, "Codebooks in each ESLR extractor.", low=1, high=1024)
    codebook_columns: int = setting(20, "Feature columns that each codebook sees.", low=1, high=4096)
    relevance: float = setting(2.0, "Relevance factor of GSV's adapted means.", low=1e-6, high=1e9)
    ubm_utterances: int = setting(600, "Train the extractors on this many excerpts of up to 6 s.", low=1, high=1e9)
    mfcc_opts: str = setting("", "Options of extract-mfcc for all front ends.")
    conf_dir: str = setting("", "The folder that holds front_ends/ and copies/. [default: dellk's own conf/]")
    nj: int = setting(1, "Tasks in each pass over the audio.", low=1, high=1e6)
    cmd: str = setting("dellk run", "What launches those tasks, such as 'dellk run --slurm'.")
    stage: int = setting(1, "Above 1, DATA is not validated again. Finished steps are skipped anyway.", high=1e9)
    stop_stage: int = setting(99, "The last stage to run.", high=1e9)

    def _check_together(self) -> None:
        super()._check_together()
        if not re.fullmatch(r"[ ,]*(\d{1,4}([ ,]+|$))+", self.nap_rank, re.ASCII):
            raise DellkError(f"--nap-rank is {self.nap_rank!r}; give whole numbers below 10000, such as '0 20 40'")
        for name in self.extractors.split():
            if not re.fullmatch(r"[\w-]+_(gsv|eslr|pooled)", name):
                raise DellkError(f"the extractor {name} must be a front end's name and then _gsv, _eslr or _pooled")

    def copy_names(self, is_long: bool) -> list[str]:
        """NAP learns from other rooms and small changes of speed. Short speech has PLDA too, which needs speakers."""
        if self.copies != "auto":
            return self.copies.split()
        return ["both", "speed" if is_long else "speakers"]

    def copy_config(self, name: str) -> str:
        return os.path.join(self.conf_dir, "copies", f"{name}.conf")

    @property
    def nap_ranks(self) -> list[int]:
        return sorted({int(rank) for rank in re.findall(r"\d+", self.nap_rank)})

    @property
    def front_end_names(self) -> list[str]:
        return list(dict.fromkeys(name.rpartition("_")[0] for name in self.extractor_names))

    @property
    def extractor_names(self) -> list[str]:
        names = list(dict.fromkeys(self.extractors.split()))
        if not self.systems.strip():
            return names
        kept = []
        for front_end in dict.fromkeys(self.systems.split()):
            kept += [name for name in names if name.rpartition("_")[0] == front_end] or [f"{front_end}_gsv"]
        return kept
