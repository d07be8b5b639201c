"""Notices when the server behind a tier is no longer the same."""

from soakd.daemon.execution.recorder import Recorder
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Call, Json

_GPU_SHARE_STEP = 0.05
_WATCHED = {
    "server_version": (EventKind.SERVER_VERSION_CHANGED, "{product} {before} → {after}"),
    "digest": (EventKind.DIGEST_CHANGED, "Model digest {before} → {after}"),
    "served_model": (EventKind.SERVED_MODEL_CHANGED, "Served model {before} → {after}"),
    "gpu_ratio": (EventKind.GPU_SHARE_CHANGED, "GPU share {before:.0%} → {after:.0%}"),
    "context_tokens": (EventKind.CONTEXT_CHANGED, "Context window {before} → {after} tokens"),
}


def note_weights(seen: Json, tier: str, weights: str | None, recorder: Recorder) -> None:
    """For a server with no digest, whose file may be replaced at the same path. Updates `seen`."""
    if not weights:
        return
    before, seen["weights"] = seen.get("weights"), weights
    if before and before != weights:
        message = f"The model changed: {before} → {weights}"
        recorder.event(EventKind.DIGEST_CHANGED, tier, message, before=before, after=weights)


def note_changes(seen: Json, call: Call, product: str | None, recorder: Recorder) -> None:
    """Updates `seen`. What is unknown for now has not changed."""
    for name, (kind, wording) in _WATCHED.items():
        before, after = seen.get(name), getattr(call, name)
        if after is None or after == before:
            continue
        if before is not None and name == "gpu_ratio" and abs(after - before) < _GPU_SHARE_STEP:
            continue
        seen[name] = after
        # A hosted fleet's fingerprint differs from call to call, and is no upgrade.
        if before is not None and (product or name != "server_version"):
            message = wording.format(product=product, before=before, after=after)
            recorder.event(kind, call.tier, message, before=before, after=after)
