"""Words for what to do about a tier or a store, each one imperative sentence."""

from soakd.analysis.observations import remedies as observed
from soakd.common.formatting import moment
from soakd.exporters.wording.registry import word
from soakd.storage.event_kinds import EventKind

ACTIONS: dict[observed.Action, str] = {
    "restart": "Restart {} now",
    "try_restart": "Restart {}, and see whether the speed comes back",
    "read_log": "Read the log of {} for the cause of these errors",
    "read_failures": "Read the failed tasks of {} with `soakd trace`, and compare them with earlier passes",
    "ask_provider": "Check the provider's status and your network, or move this work to another tier",
    "add_canary": "Check the agent's own log, and keep a canary on this tier to tell it from the server",
    "find_stalls": "Read the log of {} at the times of the slow calls, for what they wait on",
    "find_host_load": "Find what else is using this machine's CPU, and stop it or lower its priority",
    "free_memory": "Free memory on this machine, so that {} is not swapped out",
    "raise_cpu_limit": "Raise the CPU limit of {} (CPUQuota, or the container's)",
    "cool": "Check this machine's cooling and its power limit",
    "stop_buffering": "Turn off response buffering in the proxy before {} (nginx: proxy_buffering off)",
    "compact": "Compact the conversation of {}, or start a new one",
    "look_at_tasks": "Compare a slow task of {} with an early one, using `soakd trace`",
    "check_cache": "Check the prompt cache settings of {}, and restart it",
    "reload_on_gpu": "Free the GPU's memory and restart {}, so that the model loads on the GPU again",
    "end_fallback": "Get {} answering again, or turn off the fallback that replaces it",
    "fix_agent": "Fix the agent that {} runs, starting from its error output in `soakd trace`",
    "fix_requests": "Read the error of {} in `soakd trace`, and change the option or model that it names",
    "make_room": "Make room for {} to stay loaded, or load fewer models on this server",
    "share_context": "Give every client of {} the same context size",
    "restart_embedder": "Restart the embedder of {}, and check that it returns real vectors",
    "fix_store": "Read the store's error for {} in `soakd trace`, and repair the store",
    "prune_store": "Prune or re-index the store of {}",
    "keep_old_facts": "Have the store of {} rank by relevance and keep its old facts",
    "index_sooner": "Have the store of {} index new facts sooner",
}


@word.register
def _tier_remedy(seen: observed.TierRemedy) -> str:
    return ACTIONS[seen.action].format(seen.name)


@word.register
def _undo_change(seen: observed.UndoChange) -> str:
    change, when = seen.event, moment(seen.event.ts)
    before = (change.detail or {}).get("before")
    match change.kind:
        case EventKind.SERVER_VERSION_CHANGED:
            old, arrow, _ = change.message.partition(" → ")
            return f"Roll back to {old}" if arrow else f"Roll back the server of {change.subject}"
        case EventKind.FLAGS_CHANGED:
            return f"Restart {change.subject} with the flags that it had before {when}"
        case EventKind.CONTEXT_CHANGED if before:
            return f"Set the context window back to {before} tokens"
        case EventKind.CONTEXT_CHANGED:
            return "Set the context window back to what it was"
        case EventKind.GPU_SHARE_CHANGED:
            return "Free the GPU's memory and reload the model"
        case EventKind.KERNEL_CHANGED:
            return f"Boot {f'kernel {before}' if before else 'the previous kernel'} again"
        case EventKind.SERVED_MODEL_CHANGED if before:
            return f"Serve {before} again"
        case EventKind.FINGERPRINT_CHANGED:
            return f"Restore the weights and the chat template that {change.subject} had before {when}"
        case EventKind.RESTARTED | EventKind.REBOOTED:
            return f"Check what else changed when {change.subject} was restarted on {when}"
        case _:
            return f"Restore the weights that {change.subject} had before {when}"
