"""Which releases of other packages are installed."""

from importlib import metadata


def is_older(package, release):
    try:
        return tuple(map(int, metadata.version(package).split(".")[:2])) < release
    except metadata.PackageNotFoundError:
        return False
