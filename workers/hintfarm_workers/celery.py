"""The app that `celery -A hintfarm_workers` finds. It takes the variables of `hintfarm worker`."""

import structlog

from hintfarm_workers.app import create_app
from hintfarm_workers.settings import Settings

# Into Celery's log, at its --loglevel.
structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        structlog.processors.format_exc_info,
        structlog.processors.LogfmtRenderer(key_order=["event"]),
    ],
    logger_factory=structlog.stdlib.LoggerFactory(),
)
app = create_app(Settings.from_environment())
