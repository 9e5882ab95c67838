"""Scores and results."""

from dellk.commands.listing import Listing

COMMANDS = {
    "tnorm": Listing("normalise:tnorm", "T-norm: standardise by each test's cohort scores."),
    "znorm": Listing("normalise:znorm", "Z-norm: standardise by each model's impostor scores."),
    "snorm": Listing("normalise:snorm", "S-norm: the mean of T-norm and Z-norm. --top makes it adaptive."),
    "ztnorm": Listing("normalise:ztnorm", "ZT-norm: Z-norm, then T-norm by a Z-normed cohort."),
    "train-calibration": Listing(
        "fuse:train_calibration", "Learn to turn one or more systems into log-likelihood ratios."
    ),
    "fuse": Listing("fuse:fuse", "Average, weight or calibrate systems' scores."),
    "eval": Listing("evaluate:evaluate", "Print the EER and minDCF of one or more systems."),
    "report": Listing("report:report", "Write results, plots and the causes of errors as one web page."),
    "eval-classes": Listing("evaluate:evaluate_classes", "Print the accuracy and Cavg of closed-set classification."),
    "format-scores": Listing(
        "format_scores:format_scores", "Write scores as NIST or VoxSRC want them, in the trial list's order."
    ),
}
