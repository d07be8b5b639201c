"""The kinds of event. They are public: queries and dashboards filter by them."""

from enum import StrEnum, auto


class EventKind(StrEnum):
    # soakd itself
    STARTED = auto()
    STOPPED = auto()
    UNCLEAN_STOP = auto()
    NOTE = auto()
    DECISION = auto()
    PAUSED = auto()
    RESUMED = auto()
    CONFIG_CHANGED = auto()
    CONFIG_REJECTED = auto()
    SOAKD_VERSION_CHANGED = auto()
    WORKLOAD_CHANGED = auto()
    GRADER_CHANGED = auto()
    STORE_STARTED = auto()
    PACE_STRETCHED = auto()
    STORAGE_FAILED = auto()
    CHECKPOINT_BLOCKED = auto()
    LISTEN_FAILED = auto()
    SAMPLER_FAILED = auto()
    INTERNAL_ERROR = auto()
    INCIDENT_OPENED = auto()
    INCIDENT_CLOSED = auto()
    MESSAGE_FAILED = auto()
    RESTORED = auto()
    STATE_LOST = auto()
    # a tier
    TIER_DOWN = auto()
    TIER_UP = auto()
    GIVING_WAY = auto()
    VISITED = auto()
    DISTURBED = auto()
    RUNNER_SPINS = auto()
    TRAFFIC_LOST = auto()
    BUDGET_SPENT = auto()
    CREDIT_EXHAUSTED = auto()
    SERVER_VERSION_CHANGED = auto()
    DIGEST_CHANGED = auto()
    SERVED_MODEL_CHANGED = auto()
    GPU_SHARE_CHANGED = auto()
    CONTEXT_CHANGED = auto()
    FINGERPRINT_CHANGED = auto()
    INVESTIGATED = auto()
    SAME_MODEL = auto()
    FELL_BACK = auto()
    ENGINE_FAILED = auto()
    # a watched tree
    RESTARTED = auto()
    FLAGS_CHANGED = auto()
    RESTART_ORDERED = auto()
    RESTART_JUDGED = auto()
    # the host
    REBOOTED = auto()
    KERNEL_CHANGED = auto()
    OOM_KILL = auto()
    THROTTLED = auto()
    GPU_TELEMETRY_LOST = auto()
    CLOCK_STEPPED = auto()
    SUSPENDED = auto()
    STALLED = auto()


# What a schedule measures after one of these is not set against what it measured before.
NEW_SERIES = (EventKind.WORKLOAD_CHANGED, EventKind.STATE_LOST)
