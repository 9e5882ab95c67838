"""make-lists: any layout of DATA as the lists that recipes work from."""

from dellk.commands.command import arguments, command
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.experiment import write_experiment_lists


@command("make-lists", example="dellk make-lists data exp/lists")
@arguments("DATA", "DIR>")
def make_lists(data: str, output: str, columns: ListSettings) -> None:
    """DATA has train/, test/ and trials. A background, a cohort and the models are derived where it lacks them. DIR/all
    lists every utterance once, DIR/evaluated those of the trials, and each part gets an utt2spk.
    """
    write_experiment_lists(data, output, columns=columns)
