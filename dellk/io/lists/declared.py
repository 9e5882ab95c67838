"""What the user has said about the columns of trial and score files."""

from dellk.errors import DellkError
from dellk.io.lists.column_names import TRIAL_COLUMNS, named_columns
from dellk.settings.base import Settings, setting


class ListSettings(Settings):
    score_columns: str = setting("", "Name the columns of score files, as in 'model test label score'.")
    trial_columns: str = setting("", "Name the columns of trial lists and keys, as in 'model test other label'.")
    decimal_comma: bool = setting(False, "Scores may be written as 0,7.")

    def _check_together(self) -> None:
        for scored, needed in ((True, ["model", "test", "score"]), (False, ["model", "test"])):
            names, flag = self.columns(scored), columns_flag(scored)
            if names and set(needed).difference(named_columns(names, TRIAL_COLUMNS, flag)):
                raise DellkError(f"{flag} is {' '.join(names)!r}; it must name {', '.join(needed)}")

    def columns(self, scored: bool) -> list[str]:
        return (self.score_columns if scored else self.trial_columns).replace(",", " ").split()


def columns_flag(scored: bool) -> str:
    return "--score-columns" if scored else "--trial-columns"


UNDECLARED = ListSettings()
