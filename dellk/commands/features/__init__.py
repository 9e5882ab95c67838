"""Features and networks."""

from dellk.commands.listing import Listing

COMMANDS = {
    "import-network": Listing(
        "networks:import_network", "Check a pretrained ONNX network, and store it with its settings."
    ),
    "extract-mfcc": Listing("mfcc:extract_mfcc", "Turn audio into post-processed MFCCs."),
    "finish-feats": Listing("mfcc:finish_feats", "Post-process cepstra that Kaldi or HTK made."),
}
