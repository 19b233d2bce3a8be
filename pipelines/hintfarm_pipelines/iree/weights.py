"""Takes a program's embedded weights out of its host module, and puts them back for linking.

The stream phase packs weights into `#util.composite` attributes. Bytecode holds those as text, which doubles
their size and silently loses the data of each `dense_resource` in them. As blobs of their own the weights
are also stored once for all targets.
"""

import mmap
import os
import zipfile
from collections.abc import Callable
from typing import IO

from iree.compiler import ir

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.operations import descendants

# For a process that takes weights, after the caller's flags.
WEIGHT_FLAGS = (
    "--iree-vm-emit-polyglot-zip=true",
    "--iree-vm-bytecode-module-output-format=flatbuffer-binary",
)

_CONSTANT = "util.buffer.constant"
_COMPOSITE = "#util.composite<1xi8, [dense<0> : vector<1xi8>]>"
_PREFIX = "hintfarm_weights_"
_CARRIER = b"vm.module public @carrier { vm.rodata public @weights dense<0> : vector<1xi8> }"


def take_weights(
    driver: Driver, module: ir.Operation, write: Callable[[IO[bytes]], Digest]
) -> dict[str, Digest]:
    """Write each composite's bytes, and leave a resource with no data in its place. Return them by name."""
    weights = {}
    for number, constant in enumerate(descendants(module, {_CONSTANT})):
        value, name = constant.attributes["value"], f"{_PREFIX}{number}"
        if value.typeid == ir.Attribute.parse(_COMPOSITE, driver.context).typeid:
            weights[name] = _serialize(driver, value, write)
            absent = f"dense_resource<{name}> : tensor<{weights[name].size}xi8>"
            constant.attributes["value"] = ir.Attribute.parse(absent, driver.context)
    return weights


def restore_weights(module: ir.Operation, read: Callable[[str], mmap.mmap]) -> None:
    for constant in descendants(module, {_CONSTANT}):
        value = constant.attributes["value"]
        # The bindings give a resource no class of its own. Printing one shows only its name.
        name = str(value).partition("<")[2].partition(">")[0] if type(value) is ir.Attribute else ""
        if name.startswith(_PREFIX):
            constant.attributes["value"] = ir.DenseResourceElementsAttr.get_from_buffer(
                read(name), "weights", value.type, context=module.context
            )


def _serialize(driver: Driver, value: ir.Attribute, write: Callable[[IO[bytes]], Digest]) -> Digest:
    """Only the module writer can turn a composite into bytes. Data with a MIME type becomes a ZIP entry."""
    carrier = driver.parse(_CARRIER, "carrier")
    attributes = descendants(carrier, {"vm.rodata"})[0].attributes
    attributes["value"] = value
    attributes["mime_type"] = ir.StringAttr.get("application/octet-stream", driver.context)
    driver.run_passes(carrier, "vm.module(iree-vm-ordinal-allocation)")
    with os.fdopen(os.memfd_create("weights"), "w+b") as file:
        with driver.vmfb(carrier) as data:
            file.write(data)
        with zipfile.ZipFile(file) as archive, archive.open("weights.bin") as weights:
            return write(weights)
