"""UBMs, statistics and vectors."""

from dellk.commands.listing import Listing

COMMANDS = {
    "train-vocab": Listing("symbols:train_vocab", "List the n-grams of symbol sequences, with their prior."),
    "count-symbols": Listing("symbols:count_symbols", "Count a vocabulary's events, as sparse vectors."),
    "make-supervectors": Listing("supervectors:make_supervectors", "Map statistics to a kernel's vectors."),
    "train-ivector": Listing("ivectors:train_ivector", "Train an i-vector extractor by EM."),
    "accumulate-ivector": Listing("ivectors:accumulate_ivector", "Gather one shard's sums for an i-vector EM step."),
    "sum-ivector-accs": Listing("ivectors:sum_ivector_accs", "Add up the i-vector sums of all shards."),
    "update-ivector": Listing("ivectors:update_ivector", "Finish an i-vector EM step from its sums."),
    "train-ubm": Listing("ubm:train_ubm", "Train a UBM, and its shortlists, by EM."),
    "accumulate-ubm": Listing("ubm:accumulate_ubm", "Gather one shard's sums for an EM step."),
    "sum-ubm-accs": Listing("ubm:sum_ubm_accs", "Add up the sums of all shards."),
    "update-ubm": Listing("ubm:update_ubm", "Finish an EM step from its sums."),
    "accumulate-stats": Listing("statistics:accumulate_stats", "Count each utterance's Gaussians (eq. 5)."),
    "extract-stats": Listing("statistics:extract_stats", "Go from audio to several UBMs' statistics in one pass."),
    "train-extractor": Listing(
        "train_extractor:train_extractor", "Train ESLR codebooks, GSV's UBM or pooling as one extractor."
    ),
    "extract-vectors": Listing("vectors:extract_vectors", "Make one vector of each utterance, such as an i-vector."),
    "transform": Listing("vectors:transform", "Apply a projection or a NAP to vectors."),
}
