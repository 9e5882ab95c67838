"""Files and jobs."""

from dellk.commands.listing import Listing

COMMANDS = {
    "read-settings": Listing(
        "recipe_settings:read_settings", "Check a recipe's arguments, and print them for the shell.", hidden=True
    ),
    "lock-experiment": Listing("recipe_settings:lock_experiment", "Keep other runs out of an experiment.", hidden=True),
    "publish-scores": Listing("recipe_settings:publish_scores", "Write a recipe's results.", hidden=True),
    "copy": Listing("copy:copy", "Copy or convert a table, a model or scores."),
    "info": Listing("info:info", "Say what a file holds and what made it."),
    "merge": Listing("merge:merge", "Join the tables or scores of a job array."),
    "run": Listing("run:run_array", "Run a job array here or on Slurm, with the arguments of Kaldi's run.pl."),
}
