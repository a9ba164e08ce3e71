"""What is installed, found without importing it."""

from importlib import metadata


def installed_version(*distributions: str) -> str | None:
    """The version of the first of these that is installed."""
    for name in distributions:
        for distribution in metadata.distributions(name=name):
            return distribution.version
    return None


def install_command(extra: str) -> str:
    return f'pip install "accel-pipelines[{extra}]"'
