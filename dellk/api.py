"""The public Python API. Every name that is imported here is also an attribute of `dellk`, and checks its input."""

from dellk.backend.cosine import Cosine
from dellk.backend.gmm_ubm import GmmUbm
from dellk.backend.linear import score
from dellk.backend.nap import Nap, train_nap
from dellk.backend.plda import Plda
from dellk.backend.plda_training import adapt_plda, train_plda
from dellk.backend.projection import Projection
from dellk.backend.projection_training import train_projection
from dellk.backend.svm import Background, Enrolment, GramSolver
from dellk.backend.svm_scorer import Svm
from dellk.checks import checked as _checked
from dellk.deploy.adaptation import Adaptation, adapt
from dellk.deploy.decision import Verdict
from dellk.deploy.files import load_speaker, load_verifier, save_speaker, save_verifier
from dellk.deploy.gallery import Gallery
from dellk.deploy.identification import Identification
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Speaker, Verifier
from dellk.errors import DellkError
from dellk.extractors.codebooks import Codebooks, train_codebooks
from dellk.extractors.ivector_training import train_ivectors
from dellk.extractors.ivectors import IvectorExtractor
from dellk.extractors.network import Network
from dellk.extractors.pooling import Pooling
from dellk.extractors.supervectors import FeatureMap, RankTable, Supervectors
from dellk.frontend.features import FrontEnd
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import utterance_statistics
from dellk.gmm.training import train_ubm
from dellk.io.audio import read_audio
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.lists.data_dir import read_data
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.onnx_files import import_network
from dellk.io.store.stages import load_stage, save_stage
from dellk.io.store.trained import load_ubm, save_ubm
from dellk.reporting.evaluation import evaluate
from dellk.reporting.page import write_report
from dellk.reporting.plots import plot_bayes_error, plot_calibration, plot_det, plot_histograms
from dellk.scoring.calibration import Fusion, Quality, quality_measures, train_fusion
from dellk.scoring.cohort import t_norm
from dellk.scoring.normalise import Normaliser
from dellk.scoring.trials import Trials
from dellk.settings.backend import SvmSettings
from dellk.settings.baselines import IvectorSettings, MapSettings
from dellk.settings.deploy import SpeechSettings
from dellk.settings.extractors import ExtractorSettings, KernelSettings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.settings.gmm import UbmSettings
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings, ProjectionSettings
from dellk.settings.scoring import CalibrationSettings, CohortSettings, CostSettings, EvalSettings
from dellk.settings.training import TrainSettings
from dellk.sparse import SparseVector
from dellk.training.recipe import train
from dellk.trial_scoring.in_memory import read_scores, read_trials, score_trials, write_scores

globals().update({name: _checked(public) for name, public in globals().items() if not name.startswith("_")})
