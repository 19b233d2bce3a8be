"""Compiles a program for this machine's CPU with stock IREE, for `hintfarm run --check`.

It is a command, since a process can set the compiler's flags only once. It takes a request's flags as
arguments and the source on standard input, and writes the module to standard output.
"""

import sys

from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import devices, targets
from hintfarm_pipelines.iree.driver import Driver


def main() -> None:
    driver = Driver(devices.cpu_flags(sys.argv[1:]))
    try:
        module = driver.parse(sys.stdin.buffer.read())
        if not devices.assign_cpu(module):
            sys.exit("the program has several devices")
        targets.remove_configuration(module)
        driver.run_phases(module)
        sys.stdout.buffer.write(driver.vmfb(module))
    except StepError as error:
        sys.exit(error.failure.message)


if __name__ == "__main__":
    main()
