"""Using a trained model."""

from dellk.commands.listing import Listing

COMMANDS = {
    "export": Listing("export:export", "Pack a trained system into one movable file."),
    "adapt": Listing("adapt:adapt", "Fit a model's decisions to the place where it is used."),
    "enroll": Listing("speakers:enroll", "Enrol a speaker from audio files."),
    "verify": Listing("speakers:verify", "Score an audio file against a speaker, and decide."),
    "identify": Listing("speakers:identify", "Find which speaker of a gallery is in each audio file."),
    "gallery": Listing("speakers:gallery", "List a gallery's speakers, or remove some."),
    "make-manifest": Listing(
        "export:make_manifest", "List the stages that made a score file, for export.", hidden=True
    ),
}
