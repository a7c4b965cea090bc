"""What a study has sent to the writing process and MLflow does not hold yet."""

from dataclasses import dataclass, field

from bench.store.records import Trial
from bench.store.summary import Summary


@dataclass(frozen=True)
class Begin:
    study_id: str
    name: str
    tags: dict[str, str]


class End:
    """Nothing follows: write the backlog and exit."""


Message = Begin | Trial | Summary | End


@dataclass
class Backlog:
    study: Begin | None = None
    trials: dict[int, Trial] = field(default_factory=dict)
    summary: Summary | None = None
    ended: bool = False

    def add(self, message: Message) -> None:
        match message:
            case Begin():
                self.study = message
            case Trial():
                self.trials[message.number] = message
            case Summary():
                self.summary = message
            case End():
                self.ended = True

    def take_turn(self) -> Trial:
        """The next trial. It goes to the back, so that one which MLflow refuses does not hold up the others."""
        trial = self.trials.pop(next(iter(self.trials)))
        self.trials[trial.number] = trial
        return trial
