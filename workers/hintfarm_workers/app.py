"""Builds the Celery app. The store decides which step runs next, and Celery runs and shows it."""

import os
from typing import Any

from billiard.process import current_process
from celery import Celery, signals

from hintfarm_store.address import Address
from hintfarm_workers.bootsteps import Feed, Join, Monitoring
from hintfarm_workers.broker import Amqp, celery_settings
from hintfarm_workers.settings import Settings
from hintfarm_workers.tasks import define_tasks


def create_app(settings: Settings) -> Any:
    # Celery lets these override the settings that it is given.
    for name in [name for name in os.environ if name.startswith(("CELERY_BROKER", "CELERY_RESULT"))]:
        del os.environ[name]
    app = Celery("hintfarm", amqp=Amqp, fixups=())
    app.conf.update(celery_settings(Address.parse(settings.redis)), worker_concurrency=settings.slots)
    app.settings = settings
    app.amqp.queues.deselect([app.conf.task_default_queue])
    define_tasks(app)
    app.steps["worker"].add(Join)
    app.steps["consumer"].update((Feed, Monitoring))
    signals.worker_process_init.connect(lambda **_: app.node.open_slot(current_process().index), weak=False)
    signals.worker_process_shutdown.connect(lambda **_: app.node.slot.close(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: app.node.drain(), weak=False)
    signals.worker_shutdown.connect(lambda **_: app.node.close(), weak=False)
    return app
