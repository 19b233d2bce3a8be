"""`hintfarm targets` lists a farm's capabilities."""

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import plain


@click.command("targets")
@click.option("--flags", "list_flags", is_flag=True, help="List the allowed compiler flags instead.")
@options.json_option
@options.remote_options
def command(list_flags: bool, as_json: bool, farm: options.FarmChoice) -> None:
    """List the GPUs, pipelines and compiler versions on offer."""
    from hintfarm._files import to_json
    from hintfarm_cli.capabilities import installed_capabilities
    from hintfarm_cli.terminal.tables import Printer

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
    out.line(f"pipelines: {', '.join(capabilities.pipelines)}")
    out.line(f"compilers: {', '.join(compiler.version for compiler in capabilities.compilers) or 'none'}")
