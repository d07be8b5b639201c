"""The kinds of event. They are public: queries and dashboards filter by them."""

from enum import StrEnum, auto


class EventKind(StrEnum):
    # soakd itself
    STARTED = auto()
    STOPPED = auto()
    UNCLEAN_STOP = auto()  #: soakd found that it had not stopped cleanly.
    NOTE = auto()
    DECISION = auto()
    PAUSED = auto()
    RESUMED = auto()
    CONFIG_CHANGED = auto()
    CONFIG_REJECTED = auto()
    SOAKD_VERSION_CHANGED = auto()
    WORKLOAD_CHANGED = auto()  #: A schedule's tasks changed, which starts a new baseline.
    GRADER_CHANGED = auto()  #: A grader was mended, which starts a new baseline for pass rates.
    STORE_STARTED = auto()
    STORE_FAILED = auto()  #: Your notes could not be searched.
    SEARCH_WROTE = auto()  #: A search changed one of your files.
    NOTE_SKIPPED = auto()
    PACE_STRETCHED = auto()  #: Schedules were slowed to stay within `max_busy`.
    STORAGE_FAILED = auto()
    CHECKPOINT_BLOCKED = auto()  #: A reader kept the write-ahead log from being emptied.
    LISTEN_FAILED = auto()
    SAMPLER_FAILED = auto()
    INTERNAL_ERROR = auto()
    INCIDENT_OPENED = auto()
    INCIDENT_CLOSED = auto()
    MESSAGE_FAILED = auto()
    RESTORED = auto()
    STATE_LOST = auto()  #: A store or a conversation was lost, which starts a new series.
    # a tier
    TIER_DOWN = auto()
    TIER_UP = auto()
    GIVING_WAY = auto()  #: soakd waited for you to leave the server alone.
    VISITED = auto()  #: You came back after one of soakd's visits.
    DISTURBED = auto()  #: soakd's call reloaded or evicted a model of yours.
    RUNNER_SPINS = auto()  #: An Ollama runner kept using a CPU with no call under way.
    TRAFFIC_LOST = auto()  #: A gateway lost rows before they could be stored.
    BUDGET_SPENT = auto()
    CREDIT_EXHAUSTED = auto()
    SERVER_VERSION_CHANGED = auto()
    DIGEST_CHANGED = auto()  #: Other weights answered.
    SERVED_MODEL_CHANGED = auto()
    GPU_SHARE_CHANGED = auto()
    CONTEXT_CHANGED = auto()
    FINGERPRINT_CHANGED = auto()
    INVESTIGATED = auto()
    SAME_MODEL = auto()  #: Two tiers turned out to be one model.
    FELL_BACK = auto()  #: An API refused a JSON schema or chat completions, and soakd now does without.
    ENGINE_FAILED = auto()
    # a watched tree
    RESTARTED = auto()
    FLAGS_CHANGED = auto()
    RESTART_ORDERED = auto()
    RESTART_JUDGED = auto()  #: soakd found whether its restart of a server helped.
    # the host
    REBOOTED = auto()
    KERNEL_CHANGED = auto()
    OOM_KILL = auto()
    THROTTLED = auto()  #: The CPU slowed for heat.
    GPU_TELEMETRY_LOST = auto()
    CLOCK_STEPPED = auto()
    SUSPENDED = auto()
    STALLED = auto()  #: soakd got no CPU for a while.


# What a schedule measures after one of these is not set against what it measured before.
NEW_SERIES = (EventKind.WORKLOAD_CHANGED, EventKind.STATE_LOST)
