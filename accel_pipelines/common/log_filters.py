"""Keeps what tells a user nothing out of the logs."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def logging_only(
    is_news: Callable[[logging.LogRecord], bool], filterers: Iterable[logging.Filterer]
) -> Iterator[None]:
    """A logger filters only its own records, and a handler those of the loggers below it too."""
    with ExitStack() as stack:
        for each in filterers:
            each.addFilter(is_news)
            stack.callback(each.removeFilter, is_news)
        yield
