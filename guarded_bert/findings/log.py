"""The package's logger, which is heard whether or not the program has set logging up."""

from __future__ import annotations

import functools
import logging
import sys

from .text import printable

logger = logging.getLogger("guarded_bert")


class _StderrUnlessConfigured(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        heard_elsewhere = len(logger.handlers) > 1 or (logger.propagate and logging.root.handlers)
        if not heard_elsewhere:
            print(record.getMessage(), file=sys.stderr, flush=True)


logger.addHandler(_StderrUnlessConfigured())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def say(line: str) -> None:
    """Logs one line of news."""
    logger.info("%s", printable(line))


@functools.lru_cache(maxsize=None)
def warn_once(line: str) -> None:
    logger.warning("%s", printable(line))
