"""`hintfarm targets`"""

import click

from hintfarm_cli import options
from hintfarm_cli.text import plain


@click.command("targets")
@click.option("--flags", "list_flags", is_flag=True, help="List the allowed compiler flags instead.")
@options.json_option
@options.remote_options
def command(list_flags: bool, as_json: bool, farm: options.FarmChoice) -> None:
    """List the GPUs, pipelines and compiler versions on offer."""
    from hintfarm._files import to_json
    from hintfarm_cli.capabilities import own_capabilities
    from hintfarm_cli.tables import Page

    if farm.server:
        with farm.connect() as client:
            offer = client.capabilities()
    else:
        offer = own_capabilities()
    if as_json:
        click.echo(to_json(offer), nl=False)
        return
    if list_flags:
        click.echo("\n".join(map(plain, offer.flags)))
        return
    page = Page()
    names: dict[tuple[str, str], list[str]] = {}
    for target in offer.targets:
        names.setdefault((target.backend, target.architecture), []).append(target.name)
    rows = [(first, backend, ", ".join(products)) for (backend, _), (first, *products) in names.items()]
    page.table(("target", "backend", "products, which are targets too"), rows)
    page.line()
    page.line("Add +assume to a Vulkan target whose driver has SPV_KHR_expect_assume.")
    page.line(f"pipelines: {', '.join(offer.pipelines)}")
    page.line(f"compilers: {', '.join(compiler.version for compiler in offer.compilers) or 'none'}")
