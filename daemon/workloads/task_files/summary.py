"""How a task file was read, for `soakd check`."""

from collections.abc import Iterator
from itertools import islice

from soakd.common.formatting import count
from soakd.common.terminal import one_line
from soakd.daemon.workloads.task_files.loading import TaskFile

_MOST_SHOWN, _MOST_CAUSES = 5, 20


def first_task(file: TaskFile, *, briefly: bool = False) -> Iterator[str]:
    task, request = file.tasks[0], file.tasks[0].request()
    yield f"{count(len(file.tasks), 'task')} in {file.path.name} ({file.format}). The first:"
    shown = [
        *(
            (message.role, message.as_text())
            for message in request.messages[-1 if briefly else -_MOST_SHOWN :]
        ),
        ("tools", ", ".join(tool.name for tool in request.tools)),
        *(("check", text) for text in task.expectations()),
        ("labels", ", ".join(f"{name} = {value}" for name, value in task.labels.items())),
    ]
    yield from (f"  {name + ':':<11}{one_line(' '.join(text.split()), 300)}" for name, text in shown if text)


def warnings(file: TaskFile) -> Iterator[str]:
    yield from file.doubts[:_MOST_SHOWN]
    if (more := len(file.doubts) - _MOST_SHOWN) > 0:
        yield f"There are {more:,} more such warnings."
    yield from islice(file.left_out.sentences(), _MOST_CAUSES)
    if (more := len(file.left_out) - _MOST_CAUSES) > 0:
        yield f"More tasks were left out, for {count(more, 'other cause')}."
