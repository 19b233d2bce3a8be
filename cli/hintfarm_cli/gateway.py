"""`hintfarm gateway`"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from hintfarm_cli.server_options import (
    Command,
    checked_size,
    configure_logging,
    log_options,
    setting,
    store_options,
)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LONGEST_SECONDS = 7 * 24 * 3600
_setting = partial(setting, show_default=True)


def _seconds(flag: str, zero: bool = False, **details: Any) -> Callable[[Command], Command]:
    def refuse_nan(_context: click.Context, _parameter: click.Parameter, value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise click.BadParameter("nan is not a number of seconds")
        return value

    seconds = click.FloatRange(0, _LONGEST_SECONDS, min_open=not zero)
    return _setting(flag, type=seconds, **details, metavar="SECONDS", callback=refuse_nan)


@click.command("gateway")
@_setting("--listen", metavar="ADDRESS", default="127.0.0.1:7411", help="HOST:PORT or unix:PATH.")
@store_options
@_setting("--blob-store-size", metavar="SIZE", default="20GiB", callback=checked_size, help="Its size limit.")
@_setting(
    "--blob-store-days",
    type=click.IntRange(1, 36_500),
    metavar="N",
    default=90,
    help="How long it keeps an artifact after its last use.",
)
# HINTFARM_TLS_CERT and HINTFARM_TLS_KEY are a caller's.
@_setting("--tls-cert", "HINTFARM_GATEWAY", type=_FILE, help="The gateway's certificate chain, as PEM.")
@_setting("--tls-key", "HINTFARM_GATEWAY", type=_FILE, help="Its private key, as PEM.")
@_setting(
    "--tls-client-ca", "HINTFARM_GATEWAY", type=_FILE, help="Require client certificates from these issuers."
)
@_setting(
    "--tenants", type=_FILE, help="A TOML file of who may call. Without it, all callers are one tenant."
)
@_setting("--insecure", is_flag=True, help="Serve other machines without TLS or without --tenants.")
@_setting("--admin-listen", metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz over plain HTTP.")
@_setting(
    "--max-queue",
    type=click.IntRange(1, 10**9),
    metavar="N",
    default=100_000,
    help="Targets that may be in flight on the farm, at each priority.",
)
@_setting(
    "--batch-window",
    type=click.IntRange(1, 10_000),
    metavar="N",
    default=256,
    help="Entries of one batch to work on at a time.",
)
@_seconds("--default-timeout", default=300, help="The time limit of a step, where the request sets none.")
@_seconds("--max-timeout", default=3600, help="The longest time limit that a request may set.")
@_seconds("--drain-seconds", zero=True, default=20, help="How long calls may go on after SIGTERM.")
@_seconds("--exit-when-idle", help="Exit after this long with no call and no job.")
@log_options
def command(
    listen: str,
    admin_listen: str | None,
    redis: str,
    cache_redis: str | None,
    blob_store: str | None,
    blob_store_size: int,
    blob_store_days: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    tenants: Path | None,
    log_level: str,
    log_format: str,
    **plain_settings: Any,
) -> None:
    """Serve a farm's gRPC API. Any number of gateways may share one Redis."""
    from hintfarm_gateway.settings import Address, Settings, Tls
    from hintfarm_gateway.tenants import Tenants

    if (tls_cert or tls_key or tls_client_ca) and not (tls_cert and tls_key):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    settings = Settings(
        listen=Address.parse(listen),
        admin_listen=Address.parse(admin_listen) if admin_listen else None,
        tls=Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None,
        tenants=Tenants.read(tenants) if tenants else None,
        **plain_settings,
    )
    configure_logging(log_level, log_format)

    from hintfarm_gateway.server import run
    from hintfarm_store.blob_store import Location
    from hintfarm_store.collector import Retention
    from hintfarm_store.store import Store

    retention = Retention(blob_store_size, blob_store_days * 24 * 3600)
    run(settings, Store(redis, cache_redis, Location.of(blob_store, redis), retention))
