"""Lists the chips that the emulator can be."""

from typing import NamedTuple


class Chip(NamedTuple):
    name: str
    # The major version of its instruction set: 9 for CDNA, 11 for RDNA 3 and 12 for RDNA 4.
    generation: int


CHIPS = {
    name: Chip(name, int(name[3:-2]))
    for name in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1102", "gfx1200", "gfx1201")
}
