"""Under stress: a crowd too large, an abusive client, a hung server and a failing one."""

from .. import abuse, deadlines, shedding
from ..report import Panel, Report, Table, Target, Timeline, number
from ..samples import Effort, Samples, Series, extreme, highest, lowest
from ..shedding import BIN_S, CAPACITY, HALF, OVERLOADS, PROTECTIONS, SHUNT, STORY, Phase

ROUNDS = 3
P99_BOUND_MS = 2 * 1000 * shedding.TARGET_S
SENDERS = {"polite": f"{abuse.POLITE_CLIENTS} polite clients", "abuser": "1 abuser",
           "strangers": f"{abuse.STRANGERS:,} strangers"}


def measure(samples: Samples, effort: Effort) -> None:
    deadlines.measure_timeouts(samples, effort)
    deadlines.measure_trips(samples, effort)
    for _ in effort.rounds(ROUNDS):
        abuse.measure_round(samples)
        shedding.measure_round(samples, effort)


def timeline(samples: Samples) -> Timeline:
    bins_s, starts_s = shedding.bins_s(), shedding.starts_s(STORY)

    def lines(figure: str) -> dict[str, list[float]]:
        return {protection: [samples.get(protection, bin_s, figure).median for bin_s in bins_s]
                for protection in PROTECTIONS}

    capacity = [CAPACITY / phase.slowdown for phase in STORY
                for _ in range(round(phase.seconds / BIN_S))]
    return Timeline(
        "An overloaded server that slows down and recovers",
        [bin_s + BIN_S / 2 for bin_s in bins_s],
        {phase.label: start_s for phase, start_s in zip(STORY, starts_s)},
        [Panel("calls answered in time, per second", lines("goodput"), ("capacity", capacity)),
         Panel("p99 of admitted calls, ms", lines("p99_ms"),
               ("twice the target", [P99_BOUND_MS] * len(bins_s)), logarithmic=True)])


def report(samples: Samples) -> Report:
    get = samples.get

    def goodput(protection: str, phase: Phase) -> Series:
        return get(protection, phase.label, "goodput") / (CAPACITY / phase.slowdown) * 100

    def p99_ms(protection: str, phase: Phase) -> Series:
        return get(protection, phase.label, "p99_ms")

    def shortfall(sender: str) -> Series:
        return (get(sender, "allowed") - get(sender, "received")) / get(sender, "allowed") * 100

    late_ms, trip_ms = get("timeout", "late_ms"), get("trip", "ms")
    delays = {f"504, after a `timeout` of {deadlines.TIMEOUT_MS} ms ran out": late_ms,
              "503 from a full bulkhead, after the request": get("bulkhead", "ms"),
              "The breaker's event, after the deciding failure": trip_ms}
    return Report(
        [Target("Overload: goodput in the worst phase, of capacity",
                lowest(*(goodput(SHUNT, phase) for phase in OVERLOADS)), 90, "%", at_least=True),
         Target("Overload: p99 in the worst phase",
                highest(*(p99_ms(SHUNT, phase) for phase in OVERLOADS)), P99_BOUND_MS, " ms"),
         Target("Calls shed at half load", extreme(get(SHUNT, HALF.label, "refused")), 0, ""),
         Target("Polite clients' calls lost, at worst", extreme(shortfall("polite")), 1, "%"),
         Target("The abuser's distance from its limit, at worst", extreme(shortfall("abuser")),
                5, "%"),
         Target("A 504's distance from its deadline, at worst", extreme(late_ms), 10, " ms"),
         Target("From the deciding failure to the open state", trip_ms, 1, " ms")],
        {"overload": Table(
            f"Overload, from {shedding.SETTLE_S} s after each change",
            ["Phase", "Protection", "Goodput, % of capacity", "p99 of admitted, ms", "Refused"],
            [[phase.label if protection == PROTECTIONS[0] else "", protection,
              goodput(protection, phase), p99_ms(protection, phase),
              f"{get(protection, phase.label, 'refused').median:,.0f}"]
             for phase in (HALF, *OVERLOADS) for protection in PROTECTIONS]),
         "abuse": Table(
             f"Datagrams under a `client-rate` of {abuse.CLIENT_RATE}/s",
             ["From", "Sent", "Allowed", "Received"],
             [[label, *(f"{get(sender, count).median:,.0f}"
                        for count in ("sent", "allowed", "received"))]
              for sender, label in SENDERS.items()]),
         "deadlines": Table(
             "Delays in milliseconds", ["What", "Median", "Least", "Most"],
             [[what, series, number(min(series.values)), number(max(series.values))]
              for what, series in delays.items()])},
        {"overload": timeline(samples)})
