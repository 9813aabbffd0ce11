-- Format 2: kinds of count log, clock offsets, imported positions, nominal beam, exclusions, push, finer aggregates,
-- external programs and their logs.

-- Source tables: recorded and entered data ----------------------------------------------------------------------------

-- One log interpreted in two ways would look like two beams, so only the active source's readings are used.
CREATE TEMP TABLE old_sources AS SELECT * FROM count_sources;
DROP TABLE count_sources;
CREATE TABLE count_sources (
    id        INTEGER PRIMARY KEY,
    timezone  TEXT NOT NULL COLLATE NOCASE,
    in_force  INTEGER NOT NULL DEFAULT 0,
    counter   TEXT NOT NULL DEFAULT '' COLLATE NOCASE, -- the column that the user chose, if any
    kind      TEXT NOT NULL DEFAULT 'total',
    offset_us INTEGER NOT NULL DEFAULT 0,              -- added to its readings' times
    UNIQUE (timezone, counter, kind)
);
INSERT INTO count_sources (id, timezone, in_force) SELECT * FROM old_sources;
DROP TABLE old_sources;

-- The file that a position was imported from; NULL for the campaign file. Where two overlap, the higher id applies.
ALTER TABLE positions ADD COLUMN origin TEXT;
CREATE INDEX positions_by_board ON positions (dut, from_us);

-- The numbers in the campaign file's `beam` section, such as facility_factor.
CREATE TABLE facility (
    key   TEXT PRIMARY KEY,
    value REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE baselines (
    workload TEXT PRIMARY KEY,
    baseline TEXT NOT NULL
) WITHOUT ROWID;

-- The campaign file's target event count, if it has one.
CREATE TABLE target (
    class  TEXT NOT NULL,
    events INTEGER NOT NULL
);

-- Each destination's delivery state, as JSON: the `cursor` of its events, or in `told` the alerts that were sent.
CREATE TABLE destinations (
    name     TEXT PRIMARY KEY,
    progress TEXT NOT NULL
) WITHOUT ROWID;

CREATE INDEX journal_notes ON journal (id) WHERE kind = 'note';

-- A nominal flux at the facility's reference point, which applies until the next mark. 0 is off, and NULL is unknown.
CREATE TABLE beam_marks (
    id        INTEGER PRIMARY KEY,
    time_us   INTEGER NOT NULL,
    flux      REAL,
    undone_us INTEGER
);

CREATE TABLE exclusions (
    id        INTEGER PRIMARY KEY,
    dut       TEXT, -- NULL for every board
    from_us   INTEGER NOT NULL,
    to_us     INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    user      TEXT,
    undone_us INTEGER
);

-- Runs of external programs that have reported the severity of at least one SDC.
CREATE TABLE judged_runs (
    run_id   INTEGER PRIMARY KEY REFERENCES runs,
    workload TEXT NOT NULL
);
CREATE INDEX judged_runs_by_workload ON judged_runs (workload);

-- The data that an external program sent with an SDC. Unlike in `outputs`, these are arbitrary bytes.
CREATE TABLE payloads (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);

-- Imported logs whose times are from one clock.
CREATE TABLE log_sets (
    id        INTEGER PRIMARY KEY,
    folder    TEXT NOT NULL,
    dut_id    INTEGER NOT NULL REFERENCES duts,
    side      TEXT NOT NULL,
    timezone  TEXT NOT NULL COLLATE NOCASE,
    offset_us INTEGER NOT NULL DEFAULT 0, -- has been added to the times of its runs
    UNIQUE (folder, dut_id, side, timezone)
);

CREATE TABLE logs (
    id         INTEGER PRIMARY KEY,
    set_id     INTEGER NOT NULL REFERENCES log_sets,
    name       TEXT NOT NULL,
    side       TEXT NOT NULL,           -- who wrote it: 'server' or 'board'
    path       TEXT NOT NULL,
    size       INTEGER NOT NULL,
    hash       INTEGER NOT NULL,
    pattern    TEXT,                    -- the --critical pattern that it was imported with
    run_id     INTEGER REFERENCES runs,
    twin_id    INTEGER REFERENCES logs, -- instead of run_id: the server's log that this was merged into
    board_file TEXT,                    -- these four identify a run: #LOGFILE, #BEGIN, the first #IT and its index
    began      TEXT,
    mark       TEXT,
    mark_index INTEGER,
    timed      INTEGER NOT NULL,        -- its lines have timestamps
    total_ns   INTEGER NOT NULL,        -- the final plausible AccTime
    closed_us  INTEGER,                 -- from its start to the server's closing line
    normal     INTEGER NOT NULL         -- the program was still working at that line
);
CREATE INDEX logs_by_name ON logs (name, side);
CREATE INDEX logs_by_run ON logs (run_id);
CREATE INDEX logs_by_twin ON logs (twin_id);
CREATE INDEX logs_by_begin ON logs (side, began);

-- Derived tables, which only host/accounting/derived_tables.c updates -------------------------------------------------

ALTER TABLE ledger ADD COLUMN beam_until_us INTEGER; -- the end of what the monitor has covered

DROP TABLE tallies;
CREATE TABLE tallies (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    class    TEXT NOT NULL,
    left_out TEXT NOT NULL, -- the exclusion reason; '' for events that are counted
    cause    TEXT NOT NULL, -- '' for an SDC
    events   INTEGER NOT NULL, -- after the key's columns, or SQLite 3.40's integrity check misreads it
    PRIMARY KEY (slice_us, run_id, class, left_out, cause)
) WITHOUT ROWID;

DROP TABLE exposure;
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
    iterations      REAL NOT NULL,
    sdc_on_s        REAL NOT NULL,
    sdc_excluded_s  REAL NOT NULL,
    sdc_nominal_s   REAL NOT NULL,
    due_on_s        REAL NOT NULL,
    due_excluded_s  REAL NOT NULL,
    due_nominal_s   REAL NOT NULL,
    PRIMARY KEY (run_id, slice_us)
) WITHOUT ROWID;

-- The largest number of counted SDCs within 10 s, for each run and slice in which that is three or more.
CREATE TABLE bursts (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    from_us  INTEGER NOT NULL,
    to_us    INTEGER NOT NULL,
    events   INTEGER NOT NULL,
    PRIMARY KEY (slice_us, run_id)
) WITHOUT ROWID;

-- A row for each update that changed tags, so that events that were pushed are pushed again.
CREATE TABLE retags (
    id             INTEGER PRIMARY KEY,
    first_event_id INTEGER NOT NULL
);

CREATE TABLE beam_minutes (
    minute_us INTEGER PRIMARY KEY,
    counts    REAL NOT NULL,
    known_s   REAL NOT NULL
);

UPDATE ledger SET stale_from_us = 0;

-- Triggers that mark the derived tables as stale. For readings, the time is without the clock offset ------------------

DROP TRIGGER progress_added;
CREATE TRIGGER progress_added AFTER INSERT ON progress BEGIN
    UPDATE ledger SET stale_from_us = NEW.from_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.from_us;
END;
DROP TRIGGER run_end_changed;
CREATE TRIGGER run_end_changed AFTER UPDATE OF ended_us ON runs WHEN OLD.ended_us IS NOT NEW.ended_us BEGIN
    UPDATE ledger SET stale_from_us = ifnull(OLD.reported_us, OLD.started_us)
    WHERE stale_from_us IS NULL OR stale_from_us > ifnull(OLD.reported_us, OLD.started_us);
END;
CREATE TRIGGER cause_changed AFTER UPDATE OF cause ON events BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER progress_changed AFTER UPDATE ON progress BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER progress_removed AFTER DELETE ON progress BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER source_changed AFTER UPDATE ON count_sources BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER facility_added AFTER INSERT ON facility BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER facility_changed AFTER UPDATE ON facility BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER facility_removed AFTER DELETE ON facility BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER mark_added AFTER INSERT ON beam_marks BEGIN
    UPDATE ledger SET stale_from_us = NEW.time_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.time_us;
END;
CREATE TRIGGER mark_changed AFTER UPDATE ON beam_marks BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER mark_removed AFTER DELETE ON beam_marks BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER exclusion_added AFTER INSERT ON exclusions BEGIN
    UPDATE ledger SET stale_from_us = NEW.from_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.from_us;
END;
CREATE TRIGGER exclusion_changed AFTER UPDATE ON exclusions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER exclusion_removed AFTER DELETE ON exclusions BEGIN UPDATE ledger SET stale_from_us = 0; END;
