"""Figures, their targets, and the Markdown tables that show them."""

import math
import operator
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "at most": operator.le,
    "at least": operator.ge,
    "under": operator.lt,
}
# A relation and a bound, as in ("at most", 1.3).
Target = tuple[str, float]


def take_turns(rounds: int, jobs: Mapping[Key, Callable[[], Result]]) -> dict[Key, list[Result]]:
    """Runs each job once a round, so that whatever disturbs the machine disturbs them alike."""
    results: dict[Key, list[Result]] = {key: [] for key in jobs}
    for _ in range(rounds):
        for key, job in jobs.items():
            results[key].append(job())
    return results


def ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    """Round by round."""
    return [a / b for a, b in zip(above, below, strict=True)]


def show(number: float) -> str:
    """A count in full, and a measurement to three figures or two decimals."""
    if isinstance(number, int):
        return f"{number:,}"
    return f"{number:,.{2 - int(math.log10(min(max(abs(number), 1), 100)))}f}"


@dataclass
class Row:
    name: str
    samples: Sequence[float]
    unit: str
    target: Target | None

    def median(self) -> str:
        return show(statistics.median(self.samples))

    def is_met(self) -> bool:
        """Judged on the figure as it is shown."""
        assert self.target
        relation, bound = self.target
        return RELATIONS[relation](float(self.median().replace(",", "")), bound)

    def cells(self) -> list[str]:
        spread = target = verdict = ""
        if len(self.samples) > 1:
            low, _, high = statistics.quantiles(self.samples, method="inclusive")
            spread = f"{show(low)} - {show(high)}"
        if self.target:
            target = f"{self.target[0]} {self.target[1]:g}{self.unit}"
            verdict = "met" if self.is_met() else "**not met**"
        return [self.name, self.median() + self.unit, spread, target, verdict]


@dataclass
class Table:
    title: str
    rows: list[Row] = field(default_factory=list)

    def add(
        self, name: str, samples: Sequence[float], unit: str = "", target: Target | None = None
    ) -> None:
        self.rows.append(Row(name, samples, unit, target))

    def markdown(self) -> str:
        heading = [self.title, "Median", "Quartiles"]
        if any(row.target for row in self.rows):
            heading += ["Target", "Result"]
        return markdown(heading, [row.cells()[: len(heading)] for row in self.rows])


def markdown(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |\n" for cells in (heading, *rows))
    return "".join([first, "|---" * len(heading) + "|\n", *rest])


def replace_table(page: Path, table: str) -> bool:
    """Puts a table in the place of the one whose heading starts alike, if the page has one."""
    title = table.split("|")[1]
    pattern = rf"^\|{re.escape(title)}\|.*\n(?:\|.*\n)*"
    text, found = re.subn(pattern, lambda _: table, page.read_text(), count=1, flags=re.M)
    page.write_text(text)
    return bool(found)
