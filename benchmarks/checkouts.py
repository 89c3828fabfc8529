"""Oarlock's source at another revision."""

import shutil
from pathlib import Path

from .environments import ROOT, Failure
from .models import scratch_for
from .process import run_command

FIRST_RELEASE, LATEST_RELEASE = "b2d585d", "f9f7823"


def variables_for(revision: str, work: Path) -> dict[str, str]:
    """The environment variables that make a child run that revision, with its own kernel cache."""
    source = _source_of(revision, work)
    return {"PYTHONPATH": str(source), "OARLOCK_CACHE_DIR": str(work / "earlier-cache")}


def _source_of(revision: str, work: Path) -> Path:
    """The `src` folder of a git revision, or of a checkout that is given by its path."""
    if Path(revision, "src", "oarlock").is_dir():
        return Path(revision, "src").resolve()
    try:
        commit = run_command("git", "-C", ROOT, "rev-parse", "--verify", f"{revision}^{{commit}}")
    except Failure as failure:
        raise Failure(f"{revision} is neither a checkout nor a revision: {failure}") from None
    folder = work / f"revision-{commit[:12]}"
    if not folder.exists():
        scratch = scratch_for(folder)
        archive = folder.with_suffix(".zip")
        run_command("git", "-C", ROOT, "archive", "--output", archive, commit.strip(), "src")
        shutil.unpack_archive(archive, scratch)
        archive.unlink()
        scratch.rename(folder)
    return folder / "src"
