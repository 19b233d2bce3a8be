"""The bootsteps that make a Celery worker one of hintfarm's."""

import os
from contextlib import suppress
from typing import Any

import structlog
from celery import bootsteps
from celery.concurrency.prefork import TaskPool
from celery.worker.consumer import Control

from hintfarm_core.errors import RequestError
from hintfarm_store.errors import StoreError
from hintfarm_store.schema import CELERY_PREFIX
from hintfarm_workers.node import Node
from hintfarm_workers.tasks import Messages

log = structlog.get_logger()

_TASKS = "celery.worker.consumer.tasks:Tasks"
_RETRY_SECONDS = 5


class Join(bootsteps.StartStopStep):  # type: ignore[misc]
    """Creates the node before the pool forks its slots, and starts it afterwards."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, autoscale: object = None, **_: object) -> None:
        if worker.pool_cls is not TaskPool or autoscale:
            raise RequestError("a worker needs Celery's default pool, prefork, with a fixed --concurrency")
        worker.app.node = Node(worker.app.settings, worker.concurrency)

    def start(self, worker: Any) -> None:
        worker.app.node.start()


class Feed(bootsteps.StartStopStep):  # type: ignore[misc]
    """Hands the consumer a task for each claim, while it is connected."""

    requires = (_TASKS,)

    def __init__(self, consumer: Any, **_: object) -> None:
        self._messages = Messages(consumer.app)
        self._is_first = True

    def register_with_event_loop(self, consumer: Any, hub: Any) -> None:
        node = consumer.app.node
        hub.add_reader(node.wakeup, self._feed, consumer)
        node.tell(node.dispatcher.take_jobs, not node.is_draining())
        if self._is_first:
            status, self._is_first = node.status, False
            details = {"compiler": status.compiler.version, "revision": status.compiler.pipeline_revision}
            log.info(
                "worker ready",
                worker=status.name,
                slots=status.slots,
                confinement=status.confinement,
                **details,
            )

    def stop(self, consumer: Any) -> None:
        node = consumer.app.node
        node.tell(node.dispatcher.take_jobs, False)
        # The pool drops the tasks that have not started. Their leases run out.
        for token in list(node.unstarted):
            node.end_task(token)

    def _feed(self, consumer: Any) -> None:
        node = consumer.app.node
        with suppress(BlockingIOError):
            os.eventfd_read(node.wakeup)
        while node.claims:
            claim = node.claims.popleft()
            node.unstarted.add(claim.token)
            consumer.task_consumer.on_message(self._messages.message_for(claim))


class Monitoring(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs Celery's remote control and events where Redis allows them. Jobs need neither.

    Celery's own step for remote control would keep the worker from starting while Redis is full, or if its
    ACL lacks the channel.
    """

    requires = (_TASKS, "celery.worker.consumer.events:Events")

    def __init__(self, consumer: Any, **_: object) -> None:
        self._control = Control(consumer)
        self._retry: Any = None

    def start(self, consumer: Any) -> None:
        node = consumer.app.node
        redis = node.backend.jobs
        channel = f"{CELERY_PREFIX}/{redis.address.db}.{consumer.app.control.mailbox.exchange.name}"
        # If Redis is away, Celery finds that out for itself.
        with suppress(StoreError):
            if not node.ask(redis.allows_subscription("SUBSCRIBE", channel)):
                # Events that cannot be sent would pile up in memory.
                consumer.event_dispatcher.disable()
            if not node.ask(redis.allows_subscription("PSUBSCRIBE", channel)):
                log.warning(f"`celery inspect` cannot reach this worker: Redis's ACL lacks &{channel}")
                return
        self._start_control(consumer)

    def stop(self, consumer: Any) -> None:
        if self._retry:
            self._retry.cancel()
        self._control.stop(consumer)

    def shutdown(self, consumer: Any) -> None:
        self._control.shutdown(consumer)

    def _start_control(self, consumer: Any) -> None:
        try:
            self._control.start(consumer)
        except consumer.channel_errors as error:
            if not self._retry:
                log.warning("`celery inspect` cannot reach this worker for now", cause=str(error))
            self._control.stop(consumer)
            self._retry = consumer.timer.call_after(_RETRY_SECONDS, self._start_control, (consumer,))
