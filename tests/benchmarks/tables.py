"""The timings of `speed.py` as Markdown."""

import math
from collections import defaultdict
from typing import NamedTuple

from harness import markdown

MARK = "<!-- measured -->"
SHOWN, LEAST_RATIO, MOST_GROWTH, MOST_ERROR = (100, 10_000, 1_000_000), 2, 12, 1.5
COLD = {"script": 100, "command": 10_000}


class Row(NamedTuple):
    """One of our calls: by size, its timing and the list of the peers'."""

    job: str
    target: float
    own: dict
    peers: dict

    def peer(self, n):
        timed = [one for one in self.peers.get(n, ()) if one.seconds > 0]
        return min(timed, key=lambda one: (one.is_bound, one.seconds), default=None)

    def ratio(self, n, interface=None):
        """The fastest peer's time over ours, and "<" or ">" if that is only a bound. NaN without a peer."""
        own, peer = self.own.get(n), self.peer(n)
        if own and interface in own.cold:
            others = [one.cold[interface] for one in self.peers[n] if interface in one.cold]
            return min(others, default=math.nan) / own.cold[interface], ""
        if interface or not own or not peer or (own.is_bound and peer.is_bound):
            return math.nan, ""
        return peer.seconds / own.seconds, "<" * own.is_bound + ">" * peer.is_bound

    def growth(self):
        small, large = self.own.get(100_000), self.own.get(1_000_000)
        return (large.seconds / small.seconds, large.peak / small.peak) if small and large else (math.nan, math.nan)

    def errors(self):
        """Ours and the fastest peer's, at the largest size that has both."""
        pairs = [(own.error, self.peer(n).error) for n, own in self.own.items() if self.peer(n)]
        return next((pair for pair in reversed(pairs) if min(pair) > 0 and sum(pair) > 0), (math.nan, math.nan))


def rows(race, found):
    peers = {n: list(others.values()) for n, (_, others) in found.items()}
    return [
        Row(
            ", ".join(filter(None, (race.name, side.name))),
            race.targets[at] if race.targets else LEAST_RATIO,
            {n: ours[side.name] for n, (ours, _) in found.items() if side.name in ours},
            peers,
        )
        for at, side in enumerate(race.ours)
        if found
    ]


def figure(value, digits=2):
    if not 0 < value < math.inf:
        return ""
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(float(f'{value:.{digits}g}'))), 0)}f}"


def milliseconds(timing):
    return ">" * timing.is_bound + (figure(1e3 * timing.seconds) or "refused") if timing else ""


def times(row, n, interface=None):
    """Rounded down, so that a miss never reads as the target."""
    value, sign = row.ratio(n, interface)
    if not 0 < value < math.inf:
        return ""
    step = 10.0 ** min(math.floor(math.log10(value)) - 1, 0)
    text = f"{sign}{figure(math.floor(value / step + 1e-9) * step)}×"
    return f"**{text}**" if value < row.target else text


def pair(values, form=figure):
    return " / ".join(text or "–" for text in texts) if any(texts := [form(value) for value in values]) else ""


def cell(row, n, interface=None):
    own = row.own.get(n)
    took = figure(1e3 * own.cold.get(interface, 0)) if own and interface else milliseconds(own)
    return f"{took} ({ratio})" if (ratio := times(row, n, interface)) else took


def progress(row):
    found = []
    for n, own in row.own.items():
        peers = [f"{one.name} {milliseconds(one)}" for one in row.peers[n]]
        cold = [f"{interface} {cell(row, n, interface)}" for interface in own.cold]
        found.append(f"\n{n:>15,}: {'; '.join([f'{cell(row, n)} ms', *cold, *peers])}")
    return f"{row.job}; errors {pair(row.errors())}{''.join(found)}".replace("*", "")


def target_table(found):
    def line(row, n):
        peer = f"{peer.name}, {milliseconds(peer)}" if (peer := row.peer(n)) else ""
        return [row.job, f"{n:,}", milliseconds(row.own[n]), peer, times(row, n), f"{row.target}×", pair(row.errors())]

    header = ["job", "rows", "ours, ms", "peer, ms", "ratio", "target", "errors"]
    return markdown(header, (line(row, n) for row in found for n in row.own))


def feature_table(found):
    def line(row):
        peers = dict.fromkeys(peer.name.split()[0] for n in SHOWN if (peer := row.peer(n)))
        cold = (cell(row, n, interface) for interface, n in COLD.items())
        peak = figure(row.own[SHOWN[-1]].peak / 1e6) if SHOWN[-1] in row.own else ""
        return [row.job, *(cell(row, n) for n in SHOWN), peak, *cold, ", ".join(peers), pair(row.errors())]

    header = ["job", *(f"{n:,} rows" for n in SHOWN), "MB", "script", "command", "fastest peer", "errors"]
    return markdown(header, map(line, found))


def backend_table(found):
    lines = [
        [row.job.removeprefix("backend, ").removesuffix(", auto"), f"{n:,}", "JAX" if own.uses_jax else "NumPy"]
        + ([times(row, n), times(row, n, "script")] if own.uses_jax else ["", ""])
        for row in found
        for n, own in row.own.items()
        if own.cold
    ]
    return markdown(["model", "rows", '`"auto"` picks', "warm, against NumPy", "cold"], lines)


def gaps(found):
    """A list for each way of falling short. Cold runs of single features are many and alike, so they are counted."""
    lists = defaultdict(list)
    for n in sorted({n for row in found for n in row.own}, reverse=True):
        for row in found:
            if row.ratio(n)[0] < row.target:
                job, call = row.job.removesuffix(", default"), ", the default call" * row.job.endswith("default")
                lists[f"Under target at {n:,} rows{call}"].append(f"{job} {times(row, n).strip('*')}")
    for row in found:
        for name, value in zip(("time", "memory"), row.growth(), strict=True):
            if value > MOST_GROWTH:
                lists[f"Over {MOST_GROWTH}× the {name} for ten times the rows"].append(f"{row.job} {value:.1f}×")
        if not (last := row.own[n := max(row.own)]).is_done or n < max(row.peers):
            lists["Stopped, refused or too slow to go on"].append(f"{row.job}, at {n:,} rows ({milliseconds(last)})")
        if (errors := row.errors())[0] > MOST_ERROR * errors[1]:
            lists[f"Over {MOST_ERROR}× the peer's error"].append(f"{row.job} {pair(errors)}")
    for way in COLD:
        if ratios := [value for row in found for n in row.own if (value := row.ratio(n, way)[0]) > 0]:
            below = [sum(value < limit for value in ratios) for limit in (LEAST_RATIO, 1)]
            lists["Cold"].append(
                f"of {len(ratios)} {way}s with a peer, {below[0]} are under 2× and {below[1]} under 1×"
            )
    return "".join(f"- **{title}:** {'; '.join(items)}.\n" for title, items in lists.items())


def page(results):
    sections = {
        "Targets": (target_table, results["targets"]),
        "Where we are not ahead": (gaps, results["targets"] + results["features"]),
        "Every feature": (feature_table, results["features"]),
        "JAX or NumPy": (backend_table, results["backends"]),
    }
    return "\n".join(f"## {title}\n\n{draw(found)}" for title, (draw, found) in sections.items() if found)
