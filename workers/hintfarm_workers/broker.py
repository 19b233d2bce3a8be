"""Configures Celery, which uses Redis only for events and remote control."""

import socket
import ssl
from typing import Any
from urllib.parse import quote

from celery.app.amqp import AMQP
from kombu import Connection

from hintfarm_store.address import Address
from hintfarm_store.schema import CELERY_PREFIX

# A partition or a failover closes no connection, so the kernel has to find a dead one.
_KEEPALIVE = {
    socket.TCP_KEEPIDLE: 2,
    socket.TCP_KEEPINTVL: 1,
    socket.TCP_KEEPCNT: 3,
    socket.TCP_USER_TIMEOUT: 5000,
}


class _EagerConnection(Connection):  # type: ignore[misc]
    """Reconnects to Redis every second. Celery's back-off of up to 30 s would leave the slots idle."""

    def ensure_connection(self, errback: Any = None, *arguments: Any, **options: Any) -> Any:
        # The dispatcher logs the outage, once.
        intervals = {"interval_start": 1, "interval_step": 0, "interval_max": 1}
        return super().ensure_connection(None, *arguments, **options | intervals)


class Amqp(AMQP):  # type: ignore[misc]
    Connection = _EagerConnection


def celery_settings(address: Address) -> dict[str, Any]:
    transport: dict[str, Any] = {
        "global_keyprefix": CELERY_PREFIX,
        # No task comes through Redis, so Celery need not keep copies and deliver them again.
        "ack_emulation": False,
        "priority_steps": [0],
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        "socket_keepalive_options": _KEEPALIVE,
    }
    if address.service:
        sentinels: dict[str, Any] = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": None}
        sentinels |= {**address.sentinel_login, **address.tls_options}
        transport |= {"master_name": address.service, "sentinel_kwargs": sentinels}
    return {
        "broker_url": _url(address),
        "broker_use_ssl": address.tls is not None and {"ssl_cert_reqs": ssl.CERT_REQUIRED, **address.tls},
        "broker_transport_options": transport,
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "accept_content": ["json"],
        "task_ignore_result": True,
        "task_acks_late": True,
        "worker_send_task_events": True,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        # The bootstep Monitoring runs it instead.
        "worker_enable_remote_control": False,
        "worker_proc_alive_timeout": 60,
        "worker_lost_wait": 1,
    }


def _url(address: Address) -> str:
    username, password = (quote(address.login.get(name, ""), safe="") for name in ("username", "password"))
    login = f"{username}:{password}@" if address.login else ""
    if address.path:
        return f"redis+socket://{login}{quote(address.path)}?virtual_host={address.db}"
    scheme = "sentinel" if address.service else "redis"
    hosts = [(f"[{host}]" if ":" in host else host, port) for host, port in address.hosts]
    return ";".join(f"{scheme}://{login}{host}:{port}/{address.db}" for host, port in hosts)
