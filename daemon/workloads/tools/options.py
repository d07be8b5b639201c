from typing import Annotated, Literal

from pydantic import Field

from soakd.daemon.sandbox.limits import Limits
from soakd.daemon.support.fields import AnyCase
from soakd.daemon.workloads.base import Levelled


class ToolsOptions(Levelled):
    """Only the seed and the level decide what the item is, so arms that differ in the rest pair."""

    #: `native` tool calls, or `json` under a schema. `auto` takes JSON if the server says that the model has
    #: no tools.
    protocol: Annotated[Literal["auto", "native", "json"], AnyCase] = "auto"
    #: Whether the seeded failures happen.
    failures: bool = True
    #: `filtered`, `raw` (whole), or `cut` (the start, with no way to page).
    results: Annotated[Literal["filtered", "cut", "raw"], AnyCase] = "filtered"
    #: The size of a page, and of a cut result.
    result_characters: Annotated[int, Field(ge=200, le=100_000)] = 800
    #: The number of tools, up to 30. A task needs only five.
    catalog: Annotated[int, Field(ge=5, le=30)] = 5
    #: With `on_demand`, the model first calls `find_tools`, and gets three more replies.
    loading: Annotated[Literal["up_front", "on_demand"], AnyCase] = "up_front"
    #: Puts an example input in each tool's description.
    examples: bool = False
    #: Shows a solved task first, at levels 1 and 2 under the JSON protocol.
    walkthrough: bool = True
    #: With `program`, the model writes Python that calls the tools, and sees only what it prints.
    calling: Annotated[Literal["round_trips", "program"], AnyCase] = "round_trips"
    #: The sandbox's limits.
    limits: Limits = Field(default_factory=Limits)
