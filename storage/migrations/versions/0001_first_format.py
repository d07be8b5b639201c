"""The first format."""

from alembic import op

revision = "0001"
down_revision = None

SCHEMA = """
CREATE TABLE tasks (
    id INTEGER NOT NULL,
    ts REAL NOT NULL,
    schedule TEXT NOT NULL,
    workload TEXT NOT NULL,
    workload_version INTEGER,
    arm TEXT,
    item TEXT,
    level INTEGER,
    tier TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    duration_s REAL,
    queue_s REAL,
    cost_usd REAL,
    cost_basis TEXT,
    energy_joules REAL,
    peak_memory_bytes INTEGER,
    tries INTEGER,
    route TEXT,
    escalated_from INTEGER,
    study TEXT,
    detail JSON,
    PRIMARY KEY (id)
);
CREATE INDEX tasks_by_ts ON tasks (ts);
CREATE TABLE calls (
    task_id INTEGER NOT NULL,
    number INTEGER,
    ts REAL NOT NULL,
    tier TEXT NOT NULL,
    model TEXT,
    served_model TEXT,
    digest TEXT,
    server_version TEXT,
    gpu_ratio REAL,
    context_tokens INTEGER,
    cold BOOLEAN,
    contended BOOLEAN,
    error TEXT,
    finish_reason TEXT,
    idle_s REAL,
    connect_s REAL,
    load_s REAL,
    ttft_s REAL,
    first_answer_s REAL,
    total_s REAL,
    sent_tokens INTEGER,
    prompt_tokens INTEGER,
    cached_tokens INTEGER,
    output_tokens INTEGER,
    reasoning_tokens INTEGER,
    prefill_tps REAL,
    decode_tps REAL,
    server_prefill_s REAL,
    server_decode_s REAL,
    cpu_mhz REAL,
    temperature_celsius REAL,
    cost_usd REAL
);
CREATE INDEX calls_by_task_id ON calls (task_id);
CREATE TABLE recalls (
    ts REAL,
    task_id INTEGER,
    schedule TEXT,
    arm TEXT,
    store TEXT NOT NULL,
    store_owner TEXT,
    kind TEXT,
    fact_age_s REAL,
    store_items INTEGER,
    position REAL,
    retrieved BOOLEAN,
    assemble_s REAL,
    error TEXT
);
CREATE INDEX recalls_by_task_id ON recalls (task_id);
CREATE TABLE conversation_turns (
    task_id INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    kind TEXT NOT NULL,
    context_tokens INTEGER,
    compactions INTEGER NOT NULL,
    turns_since_compaction INTEGER,
    fact_age_turns INTEGER,
    PRIMARY KEY (task_id)
);
CREATE TABLE host_samples (
    ts REAL NOT NULL,
    mem_total_bytes INTEGER,
    mem_available_bytes INTEGER,
    swap_total_bytes INTEGER,
    swap_used_bytes INTEGER,
    swap_in_bytes_per_s INTEGER,
    swap_out_bytes_per_s INTEGER,
    zram_size_bytes INTEGER,
    zram_stored_bytes INTEGER,
    zram_compressed_bytes INTEGER,
    zram_ram_bytes INTEGER,
    zswap_stored_bytes INTEGER,
    zswap_ram_bytes INTEGER,
    memory_stall_ratio REAL,
    memory_full_stall_ratio REAL,
    cpu_stall_ratio REAL,
    io_stall_ratio REAL,
    oom_kills INTEGER,
    cpu_ratio REAL,
    cpu_mhz REAL,
    temperature_celsius REAL,
    throttles INTEGER,
    power_watts REAL,
    gpu_used_bytes INTEGER,
    gpu_total_bytes INTEGER,
    gpu_shared_bytes INTEGER,
    disk_free_bytes INTEGER,
    database_bytes INTEGER,
    wal_bytes INTEGER,
    busy_ratio REAL
);
CREATE TABLE probe_samples (
    ts REAL NOT NULL,
    cpu_s REAL NOT NULL,
    memory_s REAL NOT NULL
);
CREATE TABLE process_samples (
    ts REAL NOT NULL,
    name TEXT NOT NULL,
    anon_bytes INTEGER,
    swap_bytes INTEGER,
    file_bytes INTEGER,
    processes INTEGER,
    threads INTEGER,
    descriptors INTEGER,
    restarts INTEGER,
    runners INTEGER,
    loaded_models INTEGER,
    server_vram_bytes INTEGER
);
CREATE TABLE runners (
    id INTEGER NOT NULL,
    ts REAL NOT NULL,
    name TEXT NOT NULL,
    identity TEXT NOT NULL,
    pid INTEGER NOT NULL,
    model TEXT,
    command TEXT,
    prompt_cache_bytes INTEGER,
    PRIMARY KEY (id)
);
CREATE TABLE runner_samples (
    ts REAL NOT NULL,
    runner_id INTEGER NOT NULL,
    anon_bytes INTEGER,
    swap_bytes INTEGER,
    file_bytes INTEGER
);
CREATE TABLE folder_samples (
    ts REAL NOT NULL,
    name TEXT NOT NULL,
    files INTEGER,
    size_bytes INTEGER,
    scan_s REAL
);
CREATE TABLE events (
    ts REAL NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    detail JSON
);
CREATE TABLE decisions (
    ts REAL NOT NULL,
    subject TEXT NOT NULL,
    decision TEXT NOT NULL,
    owner TEXT,
    retest_ts REAL,
    rebaseline BOOLEAN NOT NULL
);
CREATE TABLE verdicts (
    ts REAL NOT NULL,
    subject TEXT NOT NULL,
    signal TEXT NOT NULL,
    series TEXT,
    state TEXT NOT NULL,
    provisional BOOLEAN,
    shape TEXT,
    since REAL,
    change REAL,
    change_low REAL,
    change_high REAL,
    slope_per_day REAL,
    detectable_change REAL,
    baseline REAL,
    current REAL,
    samples INTEGER,
    wall_earliest_ts REAL,
    wall_latest_ts REAL,
    cause TEXT,
    explanation TEXT NOT NULL,
    detail JSON
);
CREATE INDEX verdicts_by_ts ON verdicts (ts);
CREATE TABLE state (
    "key" TEXT NOT NULL,
    value JSON NOT NULL,
    PRIMARY KEY ("key")
);
CREATE TABLE texts (
    id INTEGER NOT NULL,
    hash BLOB NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (id)
);
CREATE UNIQUE INDEX texts_by_hash ON texts (hash);
CREATE TABLE passages (
    task_id INTEGER NOT NULL,
    call INTEGER,
    role TEXT NOT NULL,
    text_id INTEGER NOT NULL
);
CREATE INDEX passages_by_task_id ON passages (task_id);
"""


def upgrade() -> None:
    for statement in SCHEMA.split(";")[:-1]:
        op.execute(statement)
