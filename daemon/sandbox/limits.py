"""What a sandboxed program may use."""

from typing import Annotated

from pydantic import AfterValidator, Field

from soakd.daemon.fields import Duration, Section, Size
from soakd.daemon.units import GIB, HOUR, MIB, format_size


def _between(least: int, most: int) -> AfterValidator:
    def check(size: int) -> int:
        if not least <= size <= most:
            raise ValueError(f"should be between {format_size(least)} and {format_size(most)}")
        return size

    return AfterValidator(check)


class Limits(Section):
    time: Annotated[Duration, Field(le=HOUR)] = 10
    memory: Annotated[Size, _between(48 * MIB, 64 * GIB)] = 256 * MIB  # Python itself needs the least
    processes: Annotated[int, Field(ge=1, le=4096)] = 8  # threads count too
    disk: Annotated[Size, _between(MIB, 64 * GIB)] = 16 * MIB
    output: Annotated[Size, _between(1024, 4 * MIB)] = 64 * 1024
