"""`hintfarm pins` lists and removes pins."""

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import pluralize, size
from hintfarm_core.content import check_pin_name


@click.command("pins")
@click.option("--remove", "removed", multiple=True, metavar="NAME", help="Remove a pin first. Repeatable.")
@options.json_option
@options.remote_options
def command(removed: tuple[str, ...], as_json: bool, farm: options.FarmChoice) -> None:
    """List your pins: the sets of artifacts that `hintfarm build --pin` has had the farm keep."""
    from hintfarm._files import to_json
    from hintfarm_cli.terminal.tables import Printer
    from hintfarm_core.v1.pins_pb2 import ListPinsResponse

    with farm.client() as client:
        for name in removed:
            client.unpin(check_pin_name(name))
        pins = client.pins()
    if as_json:
        click.echo(to_json(ListPinsResponse(pins=pins)), nl=False)
        return
    out = Printer()
    out.table(("pin", "files", "size"), [(pin.name, f"{pin.blobs:,}", size(pin.size_bytes)) for pin in pins])
    out.line(pluralize(len(pins), "pin"))
