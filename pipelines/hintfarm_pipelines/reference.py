"""Compiles a program for this machine's CPU with stock IREE, for `hintfarm run --check`.

It gets only the two repairs without which IREE misreads some sources on every backend.
It is a command, since a process can set the compiler's flags only once. It takes a request's flags as
arguments and the source on standard input, and writes the module to standard output.
"""

import sys

from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import devices, targets
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.rewrites.workarounds.long_operands import trim_long_operands
from hintfarm_pipelines.rewrites.workarounds.onnx_unit_dimensions import state_unit_dimensions


def main() -> None:
    driver = Driver(devices.cpu_flags(sys.argv[1:]))
    try:
        module = driver.parse(sys.stdin.buffer.read())
        if not devices.assign_cpu(module):
            sys.exit("the program has several devices")
        targets.remove_configuration(module)
        with driver.context:
            state_unit_dimensions(module)
            driver.run_phases(module, Phase.START, Phase.ABI)
            trim_long_operands(module)
        driver.run_phases(module, Phase.ABI)
        with driver.vmfb(module) as data:
            sys.stdout.buffer.write(data)
    except StepError as error:
        sys.exit(error.failure.message)


if __name__ == "__main__":
    main()
