"""Setting up."""

from dellk.commands.listing import Listing

COMMANDS = {
    "init": Listing("workspace:init", "Copy recipes/ and conf/ into a working folder."),
    "synthesize": Listing("workspace:synthesize", "Write a folder of synthetic voices to try dellk on."),
    "prepare-data": Listing("prepare:prepare_data", "Turn a folder of speakers into a DATA directory."),
    "prepare-sre06": Listing("prepare:prepare_sre06", "Turn NIST SRE06 lists into a DATA directory."),
    "validate": Listing("validate:validate", "Report every problem of a DATA directory, or of one part."),
    "make-lists": Listing("validate:make_lists", "Derive the lists that a recipe works from."),
}
