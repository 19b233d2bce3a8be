"""`hintfarm targets` lists a farm's capabilities."""

import json

import click

from hintfarm_cli.commands import options
from hintfarm_core.text import plain


@click.command("targets")
@click.option("--flags", "list_flags", is_flag=True, help="List the allowed compiler flags instead.")
@click.option("--devices", is_flag=True, help="List this machine's Vulkan devices as targets instead.")
@options.json_option
@options.remote_options
def command(list_flags: bool, devices: bool, as_json: bool, farm: options.FarmChoice) -> None:
    """List the GPUs, pipelines and compiler versions that a farm has."""
    from hintfarm._files import to_json
    from hintfarm_cli.capabilities import installed_capabilities
    from hintfarm_cli.terminal.tables import Printer

    if devices:
        _list_devices(as_json)
        return
    if farm.server:
        with farm.client() as client:
            capabilities = client.capabilities()
    else:
        capabilities = installed_capabilities()
    if as_json:
        click.echo(to_json(capabilities), nl=False)
        return
    if list_flags:
        click.echo("\n".join(map(plain, capabilities.flags)))
        return
    out = Printer()
    names: dict[tuple[str, str], list[str]] = {}
    for target in capabilities.targets:
        names.setdefault((target.backend, target.architecture), []).append(target.name)
    rows = [(first, backend, ", ".join(products)) for (backend, _), (first, *products) in names.items()]
    out.table(("target", "backend", "products, which are targets too"), rows)
    out.line()
    out.line("Add +assume to a Vulkan target whose driver has SPV_KHR_expect_assume.")
    out.line(
        "The target local is this machine's Vulkan device. docs/running.md says how to describe another."
    )
    out.line(f"pipelines: {', '.join(capabilities.pipelines)}")
    out.line(f"compilers: {', '.join(compiler.version for compiler in capabilities.compilers) or 'none'}")


def _list_devices(as_json: bool) -> None:
    from hintfarm._local_devices import local_devices

    found = [{"device": each.name, "target": each.description.name} for each in local_devices()]
    lines = [plain(f"{each['device']}: {each['target']}") for each in found]
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(lines) or "no Vulkan 1.3 device")
