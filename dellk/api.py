"""The public Python API. Everything here is also an attribute of `dellk`."""

from dellk.backend.linear import score
from dellk.backend.nap import train_nap
from dellk.backend.svm import Background, Enrolment, GramSolver
from dellk.errors import DellkError
from dellk.extractors.supervectors import FeatureMap, RankTable
from dellk.frontend.features import FrontEnd
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import utterance_statistics
from dellk.gmm.training import train_ubm
from dellk.io.audio import read_audio
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.trained import load_ubm, save_ubm
from dellk.io.store.verifier_file import load_speaker, load_verifier, save_speaker
from dellk.scoring.calibration import Fusion, train_fusion
from dellk.scoring.metrics import evaluate
from dellk.scoring.normalise import t_norm
from dellk.settings.backend import SvmSettings
from dellk.settings.deploy import SpeechSettings
from dellk.settings.extractors import KernelSettings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.settings.gmm import UbmSettings
from dellk.settings.scoring import CalibrationSettings, CostSettings, EvalSettings
from dellk.sparse import SparseVector
from dellk.system.verifier import Speaker, Verdict, Verifier

__all__ = [
    "Background", "CalibrationSettings", "CostSettings", "DellkError", "Enrolment", "EvalSettings", "FeatureMap",
    "FinishSettings", "FrontEnd", "Fusion", "Gmm", "GramSolver", "KernelSettings", "MfccSettings", "RankTable",
    "SparseVector", "Speaker", "SpeechSettings", "SvmSettings", "Ubm", "UbmSettings", "VadSettings", "Verdict",
    "Verifier", "evaluate", "load_speaker", "load_ubm", "load_verifier", "read_audio", "read_table",
    "save_speaker", "save_ubm", "score", "t_norm", "train_fusion", "train_nap", "train_ubm", "utterance_statistics",
    "write_table",
]  # fmt: skip
