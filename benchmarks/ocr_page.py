"""A whole OCR library on Paddle, and unchanged under `oarlock exec`."""

from argparse import Namespace
from contextlib import ExitStack

from .contest import Contest, Entrant, fastest, ratio
from .environments import Failure, variables
from .process import Worker
from .report import Report, Row

# The first that runs is the oracle.
ENVIRONMENTS = {
    "Paddle 2.6": "page-paddle26",
    "Paddle 3.3": "page-paddle33",
    "Oarlock": "page-oarlock",
}


def page(args: Namespace, contest: Contest) -> Report:
    """Time rapidocr-paddle, with its default settings, on a page of text."""
    image = (args.image or args.corpus / "page.png").resolve()
    expected: list[str] | None = None
    entrants = {}
    with ExitStack() as stack:
        for title, environment in ENVIRONMENTS.items():
            try:
                python = contest.engines.environments.python(environment)
                launcher = ["-m", "oarlock", "exec"] if title == "Oarlock" else []
                worker = stack.enter_context(Worker([python, *launcher], variables()))
                lines = worker.call("load_ocr", image=image)
            except Failure as failure:
                entrants[title] = Entrant(None, None, str(failure))
                continue
            worker.freeze()
            if expected is None and title != "Oarlock":
                expected = lines
            fault = None if lines == expected else "its text is not what Paddle read"
            entrants[title] = Entrant(worker, None, fault)
        outcomes = contest.time(entrants, warm_up=False)
    row: Row = {"Image": image.name, "Lines": len(expected or []), **outcomes}
    row["Speed-up"] = ratio(fastest(outcomes, besides="Oarlock")[1], outcomes["Oarlock"].valid_ms)
    return Report("Milliseconds a page, with each engine's default thread count.", [row])
