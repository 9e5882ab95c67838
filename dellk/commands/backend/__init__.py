"""Back ends."""

from dellk.commands.listing import Listing

COMMANDS = {
    "train-nap": Listing("nap:train_nap", "Find the directions in which one speaker varies (eq. 18)."),
    "train-svm": Listing("enrolment:train_svm", "Train one SVM for each model (eq. 17)."),
    "score": Listing("score:score", "Score models on test vectors."),
    "train-projection": Listing("plda:train_projection", "Learn centring, PCA, LDA and whitening."),
    "train-plda": Listing("plda:train_plda", "Train a two-covariance PLDA."),
    "adapt-plda": Listing("plda:adapt_plda", "Adapt a PLDA to unlabelled vectors of a new domain."),
    "make-models": Listing("enrolment:make_models", "Enrol models for cosine, PLDA or GMM-UBM scoring."),
}
