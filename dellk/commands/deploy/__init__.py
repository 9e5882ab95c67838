"""Using a trained model or an imported network."""

from dellk.commands.listing import Listing

COMMANDS = {
    "compare": Listing("verify:compare", "Decide whether two audio files are of the same speaker."),
    "export": Listing("export:export", "Pack a trained system into one movable file."),
    "adapt": Listing("adapt:adapt", "Calibrate a model's decisions on your own audio."),
    "enroll": Listing("enroll:enroll", "Enrol a speaker from audio files."),
    "verify": Listing("verify:verify", "Score an audio file against a speaker, and decide."),
    "identify": Listing("identify:identify", "Find which speaker of a gallery is in each audio file, or when."),
    "gallery": Listing("enroll:gallery", "List a gallery's speakers, or remove some."),
    "make-manifest": Listing(
        "export:make_manifest", "List the stages that made a score file, for export.", hidden=True
    ),
}
