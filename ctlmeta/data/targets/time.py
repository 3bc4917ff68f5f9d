"""Outcomes that are times to an event, some of them censored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.censoring import risk_residuals
from ctlmeta.core.families import Aux, Clock, Family, Forecast, Hazard, drift
from ctlmeta.core.families.periods import pooled_baseline
from ctlmeta.core.links import LOG, LOG_HAZARD, LOGIT, Comparison
from ctlmeta.data.columns.roles import as_list
from ctlmeta.data.columns.values import Label, numbers, parse, row_name
from ctlmeta.data.targets.events import Event, declared_events
from ctlmeta.data.targets.ranges import Range, refuse_bounds
from ctlmeta.data.targets.target import Chances, Gauge, Predicted, Sample, Sites, Summands, require_values
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.options import SupervisedOptions

_BEYOND = 1.25  # times the end of follow-up, which is blurred, and so a little early
_MOST_HORIZONS = 100
_OTHER_UNITS = 10.0  # a ratio of usual times; years to months is twelve
_AT_VISITS = 0.9  # of the events


@dataclass(frozen=True)
class Time(Chances):
    """Fitted in periods. What is reported is the risk of the event by each horizon."""

    option = "event"
    checked_first = True

    event: str = ""
    happened: tuple[Label, ...] = ()  # the event's labels, where the user named them
    horizons: tuple[float, ...] = ()
    ends: tuple[float, ...] = ()  # of the periods

    @classmethod
    def plain(cls, outcomes: pd.DataFrame, name: str, options: SupervisedOptions, columns: list[str]) -> Self:
        event = declared_events(options.event, columns)[name]
        return cls(name, event=event.column, happened=event.labels, horizons=as_horizons(options.horizon))

    def fitted(self, outcomes: pd.DataFrame, sample: Sample, declared: Range | None = None) -> Self:
        refuse_bounds(self.name, declared, "a censored time")
        time, event = self.observed(outcomes).T
        require_values(self.name, time[~np.isnan(time)])
        self._check_events(outcomes, event, sample.people)
        if len(np.unique(sample.people[(event == 1) & (time > 0)])) < LEAST_PEOPLE:
            raise InputError(f"'{self.name}' is zero for nearly every event. Give it in finer units.")
        clock = Clock.of(time, event, sample.people)
        quartiles = np.quantile(np.ceil(clock.periods(time[event == 1])).clip(1), [0.25, 0.5, 0.75], method="lower")
        usual = sorted({_round_time(clock.ends[int(each) - 1], time) for each in quartiles})
        return replace(self, ends=tuple(clock.ends.tolist())).at(self.horizons or usual)

    def at(self, horizon: Any) -> Self:
        horizons = as_horizons(horizon.get(self.name) if isinstance(horizon, dict) else horizon) or self.horizons
        if horizons[-1] > self.reach:
            raise InputError(
                f"The horizon {horizons[-1]:g} lies past the follow-up of '{self.name}', which ends near "
                f"{self.ends[-1]:.3g}. Give it in the units of that column."
            )
        return replace(self, horizons=horizons)

    def renamed(self, column: Callable[[str], str], label: Callable[[Label], Label]) -> Self:
        return replace(super().renamed(column, label), event=column(self.event))

    def pooled(self, sites: Sites, inputs: int) -> tuple[Self, Aux, np.ndarray]:
        """In the periods of the site that was followed longest."""
        longest, middles = (
            max(sites.targets, key=lambda each: each.ends[-1]),
            [np.median(each.ends) for each in sites.targets],
        )
        if max(middles) > _OTHER_UNITS * min(middles):
            raise InputError(
                f"'{self.name}' seems to be in other units at some site: events come near {min(middles):.3g} at one, "
                f"and {max(middles):.3g} at another. Train all in the same units."
            )
        hazards, errors = (np.array([own[key] for own in sites.aux]) for key in ("hazard", "error"))
        clocks = [each.clock for each in sites.targets]
        hazard, events, levels = pooled_baseline(clocks, hazards, 1 / errors, sites.shares, longest.clock)
        return replace(self, ends=longest.ends), drift.untested(hazard, events, inputs), levels

    @property
    def family(self) -> Family:
        return Hazard()

    @property
    def columns(self) -> list[str]:
        return [self.name, self.event]

    @property
    def cause(self) -> set[str]:
        return Event(self.event, self.happened).cause

    @property
    def declaration(self) -> dict[str, Any]:
        return {"event": {self.name: Event(self.event, self.happened).text}}

    @property
    def facts(self) -> dict[str, Any]:
        return super().facts | {"horizons": list(self.horizons)}

    @property
    def event_names(self) -> list[str]:
        return [f"{self.score_names[0]} by {self.name} {horizon:g}" for horizon in self.horizons]

    @property
    def score_names(self) -> list[str]:
        return [Event(self.event, self.happened).text]

    @property
    def reach(self) -> float:
        """The last time for which it can give a risk."""
        return _BEYOND * self.ends[-1]

    @property
    def timeline(self) -> np.ndarray | None:
        return np.unique([float(f"{end:.6g}") for end in self.ends])

    @property
    def clock(self) -> Clock:
        return Clock(np.array(self.ends))

    @property
    def points(self) -> np.ndarray:
        return self.clock.periods(np.array(self.horizons))

    @property
    def comparison(self) -> Comparison:
        return Comparison(LOGIT, (("risk ratio", LOG),), LOG_HAZARD, np.eye(len(self.horizons)))

    def at_one(self) -> Self:
        return self.at(self.horizons[len(self.horizons) // 2])

    @property
    def gauge(self) -> Gauge:
        return Gauge(self.event_names, [f"_{horizon:g}" for horizon in self.horizons], np.eye(len(self.horizons)))

    @property
    def harmful(self) -> bool:
        return True

    @property
    def formula(self) -> str:
        return "The risk by a time is 1 - its baseline survival ^ exp(sum)."

    def constants(self, aux: Aux) -> dict[str, float]:
        nobody = Forecast(np.zeros((1, 1)), None, inputs=np.zeros((1, len(aux["drift"]) - 1)))
        risks = self.family.chances(self.family.steady(aux), nobody, self.points)[0].tolist()
        return {f"baseline survival at {at:g}": 1 - risk for at, risk in zip(self.horizons, risks, strict=True)}

    def residuals(self, predicted: Predicted, outcomes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray | float]:
        """NaN at a horizon to which the arm was not followed."""
        (time, event), grid = self.observed(outcomes).T, np.union1d(self.ends, self.horizons)
        risks, known = self.family.chances(predicted.aux, predicted.forecast, self.clock.periods(grid)), ~np.isnan(time)
        found = np.full(risks.shape, np.nan)
        found[known] = risk_residuals(time[known], event[known], grid, risks[known])
        return found[:, grid.searchsorted(self.horizons)], 1.0

    def observed(self, outcomes: pd.DataFrame) -> np.ndarray:
        """The time, then 1 for the event. Someone who was censored at zero was never observed."""
        if outcomes[self.name].dtype.kind in "Mm":
            raise InputError(f"'{self.name}' holds dates or durations. Give it as a number, such as days of follow-up.")
        time, event = numbers(outcomes[self.name]), Event(self.event, self.happened).read(outcomes, self.name)
        if (time < 0).any():
            row = int((time < 0).argmax())
            raise InputError(
                f"'{self.name}' has {time[row]:g} in {row_name(outcomes[self.name], row)}, but a time cannot be "
                "negative. Correct it, or declare it missing."
            )
        return np.where((time + event > 0)[:, None], np.column_stack([time, event]), np.nan)

    def encode(self, outcomes: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
        time, event = self.observed(outcomes).T
        return np.column_stack([self.clock.periods(time), event])

    def survival(self, predicted: Predicted, times: Any) -> np.ndarray:
        given = np.ravel(self.horizons if times is None else times)
        times = given.astype(float) if given.dtype.kind in "iuf" else parse(pd.Series(given)).to_numpy(float)
        if not (times >= 0).all():
            raise InputError(f"times must be numbers, zero or more; not {given[~(times >= 0)][0]}.")
        if times.max(initial=0) > self.reach:
            warn(
                f"Follow-up of '{self.name}' ends near {self.ends[-1]:.3g}. After that, survival is held where it was."
            )
        return 1 - self.family.chances(predicted.aux, predicted.forecast, self.clock.periods(times))

    def point(self, predicted: Predicted) -> np.ndarray:
        return predicted.forecast.mean[:, 0]

    def details(self, predicted: Predicted, level: float) -> dict[str, np.ndarray]:
        risks = self.expected(predicted)
        bounds = Hazard().chance_bounds(predicted.aux, predicted.forecast, self.points, level)
        return {
            f"risk_{horizon:g}{suffix}": column
            for number, horizon in enumerate(self.horizons)
            for suffix, column in zip(("", "_lower", "_upper"), (risks[:, number], *bounds[:, number].T), strict=True)
        }

    def summands(self, predicted: Predicted, outcomes: pd.DataFrame | None, group: np.ndarray) -> Summands:
        """Someone who was censored before a horizon has the risk that remained from then on."""
        if outcomes is None:
            return super().summands(predicted, None, group)
        (time, event), horizons = self.observed(outcomes).T[..., None], np.array(self.horizons)
        lived = np.minimum(self.clock.periods(np.nan_to_num(time)), self.points)

        def remaining(own: Predicted) -> np.ndarray:
            return 1 - (1 - self.expected(own)) / (1 - self.family.chances(own.aux, own.forecast, lived)).clip(1e-12)

        actual = np.where((event == 1) & (time <= horizons), 1.0, np.where(time >= horizons, 0.0, np.nan))
        return self._summands(predicted, actual, remaining)._replace(partial=np.isnan(actual) & (lived > 0))

    def drawn(self, predicted: Predicted, lots: np.ndarray, outcomes: pd.DataFrame) -> dict[str, np.ndarray]:
        """Whoever outlasts the follow-up is censored at its end. Nobody drops out."""
        periods = np.arange(len(self.ends) + 1.0)
        risks = self.family.chances(predicted.aux, predicted.forecast, periods)
        passed = ((lots[:, None] - risks[:, :-1]) / np.diff(risks).clip(1e-300)).clip(0, 1).sum(axis=1)
        (time, event), happened = self.observed(outcomes).T, lots < risks[:, -1]
        visits, measured = np.array([float(f"{end:.8g}") for end in self.ends]), time[~np.isnan(time)]
        # Where events are found at visits, one between them would come before all that it is tied with.
        if (event == 1).any() and np.isclose(time[event == 1, None], visits, 1e-7, 0).any(axis=1).mean() > _AT_VISITS:
            passed = np.ceil(passed)
        # The model's own end is blurred, and so a little early.
        end = np.clip(measured.max(initial=0), visits[-1], self.reach)
        drawn = np.where(happened, np.interp(passed, periods, np.append(0, visits)), end)
        marks = Event(self.event, self.happened).marks(outcomes, self.name)
        whole = len(measured) and not (measured % 1).any()
        return {self.name: np.ceil(drawn) if whole else drawn, self.event: marks[1 * happened]}

    def _check_events(self, outcomes: pd.DataFrame, event: np.ndarray, people: np.ndarray) -> None:
        if (count := len(np.unique(people[event == 1]))) < LEAST_PEOPLE:
            named = f", which is {listing(self.happened)}" if self.happened else ""
            raise InputError(
                f"In '{self.event}', {f'only {count} of the people have' if count else 'no row has'} the event{named}. "
                f"With {'so few' if count else 'no'} events '{self.name}' cannot be modelled: it needs {LEAST_PEOPLE}."
            )
        own = Event(self.event, self.happened)
        if absent := own.absent(outcomes):
            warn(f"No row of '{self.event}' has {listing(absent)}, which `event` names. Check the coding.")
        timed, marks = ~np.isnan(numbers(outcomes[self.name])), own.read(outcomes, self.name)
        if (blank := timed & np.isnan(marks)).any() and not (marks == 0).any():
            raise InputError(
                f"'{self.event}' marks events and is otherwise empty, as in "
                f"{row_name(outcomes[self.name], blank.argmax())}. "
                "Write 0 where a time is censored, and leave the time empty too where nothing is known."
            )
        if untimed := (~timed & (marks == 1)).sum():
            warn(f"{untimed:,} events in '{self.event}' have no '{self.name}'. Leaving them out lowers the risks.")


def _round_time(end: float, time: np.ndarray) -> float:
    """The time of a visit stays as it is, since a horizon just before it would miss all its events."""
    visit = time[np.isclose(time, end, rtol=1e-8, atol=0)]
    return float(visit.max() if len(visit) >= LEAST_PEOPLE else f"{end:.2g}")


def as_horizons(given: Any) -> tuple[float, ...]:
    values = parse(pd.Series(given.split(",") if isinstance(given, str) else as_list(given), dtype=object))
    if not ((values > 0) & (values < np.inf)).all() or len(values) > _MOST_HORIZONS:
        raise InputError(f"horizon takes up to {_MOST_HORIZONS} times above zero, such as 365,730; not {given!r}.")
    return tuple(np.unique(values.to_numpy(float)).tolist())
