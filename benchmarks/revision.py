"""This checkout beside an earlier revision. No peer is needed."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from .checkouts import variables_for
from .contest import Contest, Entrant, Outcome, paired_ratio, ratio
from .engines import OARLOCK, Setup
from .environments import Failure
from .latency import SUITE
from .models import QUANTIZED, chosen, corpus_job, l2_limit_of
from .report import Report, Row

BEFORE, NOW = "Oarlock before", "Oarlock now"


def revision(args: Namespace, contest: Contest) -> Report:
    """Time the suite and the quantized models beside an earlier revision of Oarlock."""
    earlier_variables = variables_for(args.against, args.work)
    report = Report(
        f"Milliseconds a run, before (at {args.against}) and now. Speed-up is the median of each "
        "round's time before over its time now. Best rounds is that ratio for each one's fastest "
        "round; where the two differ, the machine was noisy."
    )
    models = SUITE | QUANTIZED
    groups: dict[str, list[Row]] = {"Float32": [], "Quantized": []}
    for name in chosen(models, args.rows):
        job = corpus_job(args.corpus, name, models[name], args.work)
        setup = next(contest.engines.setups(OARLOCK, job))
        now = replace(setup, l2_limit=l2_limit_of(args.corpus, name))
        before = replace(now, variables=earlier_variables)
        for threads in args.threads:
            outcomes = _time_pair(contest, before, now, threads)
            row: Row = {**job.heading, "Threads": threads, **outcomes}
            row["Speed-up"] = paired_ratio(outcomes[BEFORE], outcomes[NOW])
            row["Best rounds"] = ratio(_best_ms(outcomes[BEFORE]), _best_ms(outcomes[NOW]))
            report.add(row)
            groups["Quantized" if name in QUANTIZED else "Float32"].append(row)
    for title, rows in groups.items():
        report.summarize("Speed-up", rows, f"{title} speed-up")
        report.summarize("Best rounds", rows, f"{title} best rounds")
    return report


def _time_pair(contest: Contest, before: Setup, now: Setup, threads: int) -> dict[str, Outcome]:
    def enter(setup: Setup) -> Entrant:
        try:
            return contest.enter_unchecked(setup, threads, stack)
        except Failure as failure:
            return Entrant(None, None, str(failure))

    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            earlier, current = pool.map(enter, (before, now))
        if earlier.worker and current.worker:
            current = current.checked(earlier.outputs)
        return contest.time({BEFORE: earlier, NOW: current})


def _best_ms(outcome: Outcome) -> float | None:
    return min(outcome.turns_ms) if outcome.valid_ms else None
