-- Format 1. docs/database.md describes every table. Timestamps named *_us are Unix times in microseconds.

-- Source tables: recorded and entered data ----------------------------------------------------------------------------

CREATE TABLE campaign (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    name       TEXT NOT NULL,
    simulated  INTEGER NOT NULL,
    created_us INTEGER NOT NULL
);

-- The campaign file, at each start and reload.
CREATE TABLE configs (
    id             INTEGER PRIMARY KEY,
    time_us        INTEGER NOT NULL,
    version        TEXT NOT NULL,
    agents_address TEXT NOT NULL,
    status_address TEXT NOT NULL,
    config         TEXT NOT NULL
);

-- The state of each board: everything that a restarted daemon needs to resume supervision.
CREATE TABLE duts (
    id              INTEGER PRIMARY KEY,
    name            TEXT NOT NULL UNIQUE,
    state           TEXT NOT NULL DEFAULT 'absent',
    paused          INTEGER NOT NULL DEFAULT 0,
    switched_off    INTEGER NOT NULL DEFAULT 0,
    rung            TEXT,
    workload        TEXT,                       -- the workload of the current time slice
    turn_measure    TEXT,
    turn_start      REAL,                       -- that measure's value at the start of the time slice
    run_id          INTEGER REFERENCES runs,    -- the current run, which may be presumed to have ended
    run_iterations  INTEGER NOT NULL DEFAULT 0,
    agent           TEXT,
    committed       INTEGER NOT NULL DEFAULT 0, -- the sequence number of that agent's last stored record
    clock_offset_us INTEGER                     -- the host's time minus that agent's
);

CREATE TABLE journal (
    id      INTEGER PRIMARY KEY,
    time_us INTEGER NOT NULL,
    dut_id  INTEGER REFERENCES duts,
    kind    TEXT NOT NULL,
    user    TEXT,
    text    TEXT
);

CREATE TABLE telemetry (
    dut_id   INTEGER NOT NULL REFERENCES duts,
    time_us  INTEGER NOT NULL,
    readings TEXT,
    PRIMARY KEY (dut_id, time_us)
) WITHOUT ROWID;

CREATE TABLE xids (
    id      INTEGER PRIMARY KEY,
    dut_id  INTEGER NOT NULL REFERENCES duts,
    run_id  INTEGER REFERENCES runs,
    time_us INTEGER NOT NULL,
    code    INTEGER NOT NULL,
    line    TEXT
);
CREATE INDEX xids_by_run ON xids (run_id);

CREATE TABLE setups (
    id          INTEGER PRIMARY KEY,
    description TEXT NOT NULL UNIQUE -- JSON with sorted keys
);

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    dut_id      INTEGER NOT NULL REFERENCES duts,
    workload    TEXT NOT NULL,
    arguments   TEXT,
    setup_id    INTEGER REFERENCES setups,
    pid         INTEGER,
    started_us  INTEGER NOT NULL,
    ended_us    INTEGER,
    ending      TEXT,
    last_words  TEXT,
    iterations  INTEGER NOT NULL DEFAULT 0,
    busy_ns     INTEGER NOT NULL DEFAULT 0,
    reported_us INTEGER,
    reported_ns INTEGER
);
CREATE INDEX runs_by_workload ON runs (dut_id, workload, setup_id);
CREATE INDEX runs_by_start ON runs (dut_id, started_us);
CREATE INDEX runs_by_end ON runs (ended_us);

CREATE TABLE progress (
    run_id      INTEGER NOT NULL REFERENCES runs,
    to_us       INTEGER NOT NULL,
    from_us     INTEGER NOT NULL,
    due_from_us INTEGER NOT NULL,
    iterations  INTEGER NOT NULL,
    busy_ns     INTEGER NOT NULL,
    PRIMARY KEY (run_id, to_us, from_us)
) WITHOUT ROWID;

CREATE TABLE events (
    id        INTEGER PRIMARY KEY,
    run_id    INTEGER NOT NULL REFERENCES runs,
    time_us   INTEGER NOT NULL,
    class     TEXT NOT NULL,
    cause     TEXT,
    set_aside TEXT,
    iteration INTEGER,
    cured_by  TEXT,
    details   TEXT
);
CREATE INDEX events_by_time ON events (time_us);
CREATE INDEX events_by_run ON events (run_id, iteration);

CREATE TABLE outputs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);

CREATE TABLE repairs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    words    INTEGER NOT NULL,
    flips    TEXT
);

-- One log read in two time zones would look like two beams, so only the active source's readings are used.
CREATE TABLE count_sources (
    id       INTEGER PRIMARY KEY,
    timezone TEXT NOT NULL UNIQUE COLLATE NOCASE,
    in_force INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE readings (
    source_id INTEGER NOT NULL REFERENCES count_sources,
    time_us   INTEGER NOT NULL,
    count     INTEGER NOT NULL,
    PRIMARY KEY (source_id, time_us)
) WITHOUT ROWID;

CREATE TABLE positions (
    id              INTEGER PRIMARY KEY,
    dut             TEXT NOT NULL,
    from_us         INTEGER,
    to_us           INTEGER,
    facility_factor REAL,
    attenuation     REAL
);

-- Derived tables, which only host/accounting/derived_tables.c updates -------------------------------------------------

CREATE TABLE ledger (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    stale_from_us INTEGER, -- NULL if the derived tables are current
    revision      INTEGER NOT NULL,
    counts_per_s  REAL
);
INSERT INTO ledger VALUES (1, NULL, 0, NULL);

CREATE TABLE event_tags (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    fluence  REAL,
    flux     REAL,
    left_out TEXT
);

CREATE TABLE tallies (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    class    TEXT NOT NULL,
    left_out TEXT NOT NULL, -- the exclusion reason; '' for events that are counted
    events   INTEGER NOT NULL,
    PRIMARY KEY (slice_us, run_id, class, left_out)
) WITHOUT ROWID;

CREATE TABLE exposure (
    run_id          INTEGER NOT NULL REFERENCES runs,
    slice_us        INTEGER NOT NULL,
    sdc_fluence     REAL NOT NULL,
    sdc_s           REAL NOT NULL,
    sdc_unknown_s   REAL NOT NULL,
    due_fluence     REAL NOT NULL,
    due_s           REAL NOT NULL,
    due_unknown_s   REAL NOT NULL,
    elapsed_s       REAL NOT NULL,
    beam_iterations REAL NOT NULL,
    PRIMARY KEY (run_id, slice_us)
) WITHOUT ROWID;

-- Triggers that mark the derived tables as stale on any change to a source table, including manual ones ---------------

CREATE TRIGGER reading_added AFTER INSERT ON readings BEGIN
    UPDATE ledger SET stale_from_us = NEW.time_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.time_us;
END;
CREATE TRIGGER progress_added AFTER INSERT ON progress BEGIN
    UPDATE ledger SET stale_from_us = NEW.to_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.to_us;
END;
CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
    UPDATE ledger SET stale_from_us = NEW.time_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.time_us;
END;
CREATE TRIGGER event_changed AFTER UPDATE OF run_id, time_us, class, set_aside ON events BEGIN
    UPDATE ledger SET stale_from_us = min(ifnull(stale_from_us, OLD.time_us), OLD.time_us, NEW.time_us);
END;
CREATE TRIGGER run_end_changed AFTER UPDATE OF ended_us ON runs WHEN OLD.ended_us IS NOT NEW.ended_us BEGIN
    UPDATE ledger SET stale_from_us = min(coalesce(stale_from_us, OLD.ended_us, NEW.ended_us),
                                          ifnull(OLD.ended_us, NEW.ended_us), ifnull(NEW.ended_us, OLD.ended_us));
END;
CREATE TRIGGER event_removed AFTER DELETE ON events BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER reading_changed AFTER UPDATE ON readings BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER reading_removed AFTER DELETE ON readings BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_added AFTER INSERT ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_changed AFTER UPDATE ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_removed AFTER DELETE ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER source_changed AFTER UPDATE ON count_sources BEGIN UPDATE ledger SET stale_from_us = 0; END;
