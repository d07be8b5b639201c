"""What a sandboxed program may use."""

from typing import Annotated

from pydantic import AfterValidator, Field

from soakd.common.formatting import format_size
from soakd.common.units import GIB, HOUR, MIB
from soakd.daemon.support.fields import Duration, Section, Size

LEAST_MEMORY = 48 * MIB  # Python itself needs about that much address space


def _between(least: int, most: int) -> AfterValidator:
    def check(size: int) -> int:
        if not least <= size <= most:
            raise ValueError(f"should be between {format_size(least)} and {format_size(most)}")
        return size

    return AfterValidator(check)


Time = Annotated[Duration, Field(le=HOUR)]
Memory = Annotated[Size, _between(LEAST_MEMORY, 64 * GIB)]
Processes = Annotated[int, Field(ge=1, le=4096)]  # threads count too
Disk = Annotated[Size, _between(MIB, 64 * GIB)]


class Limits(Section):
    time: Time = 10
    memory: Memory = 256 * MIB
    processes: Processes = 8
    disk: Disk = 16 * MIB
    output: Annotated[Size, _between(1024, 4 * MIB)] = 64 * 1024
