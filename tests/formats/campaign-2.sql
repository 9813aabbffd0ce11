-- A made-up campaign as beamrig 0.2.0 stored it. spool-1.spool is what board a's agent went on to record. Never edit it.
PRAGMA application_id = 1111834957; PRAGMA user_version = 2;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE campaign (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    name       TEXT NOT NULL,
    simulated  INTEGER NOT NULL,
    created_us INTEGER NOT NULL
);
INSERT INTO campaign VALUES(1,'format-2',0,1799077252282404);
CREATE TABLE configs (
    id             INTEGER PRIMARY KEY,
    time_us        INTEGER NOT NULL,
    version        TEXT NOT NULL,
    agents_address TEXT NOT NULL,
    status_address TEXT NOT NULL,
    config         TEXT NOT NULL
);
INSERT INTO configs VALUES(1,1799077252282404,'0.2.0','127.0.0.1:46763','127.0.0.1:39543',replace('{\n "name": "format-2",\n "agents": "127.0.0.1:46763",\n "status": "127.0.0.1:39543",\n "beam": {\n  "counts": "counts",\n  "timezone": "UTC",\n  "facility_factor": 200000.0,\n  "calibration_percent": 10\n },\n "workloads": [\n  {\n   "name": "filter",\n   "command": "sh /tmp/campaign/filter.sh"\n  },\n  {\n   "name": "w",\n   "bundle": "none.bundle",\n   "threads": 1\n  },\n  {\n   "name": "hard",\n   "bundle": "hard.bundle",\n   "baseline": "w"\n  }\n ],\n "boards": [\n  {\n   "name": "a",\n   "workloads": "filter"\n  },\n  {\n   "name": "b",\n   "workloads": "w"\n  }\n ],\n "positions": [\n  {\n   "board": "a",\n   "attenuation": 0.5\n  },\n  {\n   "board": "b",\n   "attenuation": 0.5\n  }\n ],\n "timeouts": {\n  "silence": "1h",\n  "load": "1h",\n  "hang": "5s"\n },\n "target": {\n  "class": "sdc",\n  "events": 50\n },\n "push": [\n  {\n   "name": "dashboard",\n   "url": "http://127.0.0.1:37537/**"\n  }\n ]\n}','\n',char(10)));
CREATE TABLE duts (
    id              INTEGER PRIMARY KEY,
    name            TEXT NOT NULL UNIQUE,
    state           TEXT NOT NULL DEFAULT 'absent',
    paused          INTEGER NOT NULL DEFAULT 0,
    switched_off    INTEGER NOT NULL DEFAULT 0,
    rung            TEXT,
    workload        TEXT,                       -- whose turn it is
    turn_measure    TEXT,
    turn_start      REAL,                       -- that measure's value when the turn began
    run_id          INTEGER REFERENCES runs,    -- the run under way, or one only presumed to have ended
    run_iterations  INTEGER NOT NULL DEFAULT 0,
    agent           TEXT,
    committed       INTEGER NOT NULL DEFAULT 0, -- the number of that agent's last stored record
    clock_offset_us INTEGER                     -- host time less that agent's
);
INSERT INTO duts VALUES(1,'a','running',0,0,'itself','filter',NULL,NULL,3,15,'f266ecfdd62637f5',6,1799064724966760);
INSERT INTO duts VALUES(2,'b','paused',1,0,'itself','w',NULL,NULL,NULL,140,'586ec5a389866ff0',37,1799072252288080);
INSERT INTO duts VALUES(3,'c','retired',0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL);
CREATE TABLE journal (
    id      INTEGER PRIMARY KEY,
    time_us INTEGER NOT NULL,
    dut_id  INTEGER REFERENCES duts,
    kind    TEXT NOT NULL,
    user    TEXT,
    text    TEXT
);
INSERT INTO journal VALUES(1,1799077252717443,NULL,'note','operator','the door is closed');
INSERT INTO journal VALUES(2,1799077252737374,2,'pause','operator','the turn is w''s');
INSERT INTO journal VALUES(3,1799077257174280,NULL,'import','operator','3 logs from /tmp/campaign/logs');
INSERT INTO journal VALUES(4,1799077257209285,NULL,'import','operator','1 positions from table.csv');
INSERT INTO journal VALUES(5,1799077257232398,NULL,'offset','operator','2s is added to the times of the set of logs ''all''');
INSERT INTO journal VALUES(6,1799077257256466,NULL,'offset','operator','1s is added to the count log''s times');
INSERT INTO journal VALUES(7,1799077257284424,NULL,'beam','operator','nominally on from 2027-01-04T15:34:12.000Z');
INSERT INTO journal VALUES(8,1799077257312204,NULL,'exclude','operator','b, from 2027-01-04T15:36:42.000Z to 2027-01-04T15:36:52.000Z: moved by hand');
INSERT INTO journal VALUES(9,1799077257352017,NULL,'exclude','operator','every board, from 2027-01-04T15:39:12.000Z to 2027-01-04T15:40:02.000Z: a mistake');
INSERT INTO journal VALUES(10,1799077257376336,NULL,'exclude','operator','2 is undone');
CREATE TABLE telemetry (
    dut_id   INTEGER NOT NULL REFERENCES duts,
    time_us  INTEGER NOT NULL,
    readings TEXT,
    PRIMARY KEY (dut_id, time_us)
) WITHOUT ROWID;
INSERT INTO telemetry VALUES(2,1799076992289131,'[{"power_w":48.5,"temperature_c":61}]');
INSERT INTO telemetry VALUES(2,1799077136289131,'[{"power_w":48.5,"temperature_c":61}]');
CREATE TABLE xids (
    id      INTEGER PRIMARY KEY,
    dut_id  INTEGER NOT NULL REFERENCES duts,
    run_id  INTEGER REFERENCES runs,
    time_us INTEGER NOT NULL,
    code    INTEGER NOT NULL,
    line    TEXT
);
INSERT INTO xids VALUES(1,2,1,1799077102289131,31,'NVRM: Xid (PCI:0000:01:00): 31');
INSERT INTO xids VALUES(2,2,2,1799077246289131,31,'NVRM: Xid (PCI:0000:01:00): 31');
CREATE TABLE setups (
    id          INTEGER PRIMARY KEY,
    description TEXT NOT NULL UNIQUE -- JSON with sorted keys
);
INSERT INTO setups VALUES(1,'{"batch":1,"ecc":"off","hardening":"none","model":"m","precision":"fp32"}');
INSERT INTO setups VALUES(2,'{"batch":1,"ecc":"off","hardening":"maximals","model":"m","precision":"fp32"}');
INSERT INTO setups VALUES(3,'{"command":"sh /tmp/campaign/filter.sh","design":"fir","header":"design=fir taps=64","source":"program","taps":64}');
INSERT INTO setups VALUES(4,'{"ecc":"off","header":"size:4","size":4,"source":"libLogHelper"}');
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
INSERT INTO runs VALUES(1,2,'w','["--bundle","none.bundle","--threads=1"]',1,4242,1799076962289131,1799077103289131,'crash',NULL,140,126000000000,1799077102289131,4850001051338);
INSERT INTO runs VALUES(2,2,'hard','["--bundle","none.bundle","--threads=1"]',2,4242,1799077106289131,1799077246289131,'stopped',NULL,140,126000000000,1799077246289131,4994001051338);
INSERT INTO runs VALUES(3,1,'filter','["--command","sh /tmp/campaign/filter.sh"]',3,15515,1799077252364181,NULL,NULL,NULL,13,1334771957,1799077253709717,12528742957469);
INSERT INTO runs VALUES(4,3,'gemm',NULL,4,NULL,1799076914000000,1799076934000000,'stopped',NULL,20,16000000000,1799076934000000,NULL);
INSERT INTO runs VALUES(5,3,'gemm',NULL,4,NULL,1799076974000000,1799077004500000,'silence',NULL,30,24000000000,1799077004000000,NULL);
CREATE TABLE progress (
    run_id      INTEGER NOT NULL REFERENCES runs,
    to_us       INTEGER NOT NULL,
    from_us     INTEGER NOT NULL,
    due_from_us INTEGER NOT NULL,
    iterations  INTEGER NOT NULL,
    busy_ns     INTEGER NOT NULL,
    PRIMARY KEY (run_id, to_us, from_us)
) WITHOUT ROWID;
INSERT INTO progress VALUES(1,1799076982289131,1799076962289131,1799076963289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077002289131,1799076982289131,1799076982289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077022289131,1799077002289131,1799077002289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077042289131,1799077022289131,1799077022289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077062289131,1799077042289131,1799077042289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077082289131,1799077062289131,1799077062289131,20,18000000000);
INSERT INTO progress VALUES(1,1799077102289131,1799077082289131,1799077082289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077126289131,1799077106289131,1799077107289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077146289131,1799077126289131,1799077126289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077166289131,1799077146289131,1799077146289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077186289131,1799077166289131,1799077166289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077206289131,1799077186289131,1799077186289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077226289131,1799077206289131,1799077206289131,20,18000000000);
INSERT INTO progress VALUES(2,1799077246289131,1799077226289131,1799077226289131,20,18000000000);
INSERT INTO progress VALUES(3,1799077252469397,1799077252367590,1799077252469397,1,101807525);
INSERT INTO progress VALUES(3,1799077252677062,1799077252469436,1799077252469436,2,207480565);
INSERT INTO progress VALUES(3,1799077253709717,1799077252677134,1799077252677134,10,1025483867);
INSERT INTO progress VALUES(4,1799076934000000,1799076914000000,1799076915000000,20,16000000000);
INSERT INTO progress VALUES(5,1799076983000000,1799076974200000,1799076975000000,9,7200000000);
INSERT INTO progress VALUES(5,1799076993000000,1799076983000000,1799076983000000,10,8000000000);
INSERT INTO progress VALUES(5,1799077003000000,1799076993000000,1799076993000000,10,8000000000);
INSERT INTO progress VALUES(5,1799077004000000,1799077003000000,1799077003000000,1,800000000);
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
INSERT INTO events VALUES(1,1,1799076967289131,'sdc',NULL,NULL,5,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":0.5,"shape":"single"}');
INSERT INTO events VALUES(2,1,1799076970289131,'critical_sdc',NULL,NULL,8,NULL,'{"critical":true,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":4.0,"shape":"single"}');
INSERT INTO events VALUES(3,1,1799076973289131,'sdc',NULL,NULL,11,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":0.0001,"shape":"single"}');
INSERT INTO events VALUES(4,1,1799077007289131,'sdc',NULL,NULL,45,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":0.25,"shape":"single"}');
INSERT INTO events VALUES(5,1,1799077032289131,'critical_sdc',NULL,NULL,70,NULL,'{"critical":true,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":9.0,"shape":"single"}');
INSERT INTO events VALUES(6,1,1799077093289131,'sdc',NULL,NULL,131,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":0.5,"shape":"single"}');
INSERT INTO events VALUES(7,1,1799077103289131,'due','crash',NULL,141,'restart','{"status":0,"signal":11,"operation":null}');
INSERT INTO events VALUES(8,2,1799077139289131,'sdc',NULL,NULL,33,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":0.5,"shape":"single"}');
INSERT INTO events VALUES(9,2,1799077196289131,'sdc',NULL,NULL,90,NULL,'{"critical":false,"batch":1,"wrong_values":1,"nans":0,"infs":0,"max_difference":1e-05,"shape":"single"}');
INSERT INTO events VALUES(10,3,1799077252677066,'sdc',NULL,NULL,3,NULL,'{"critical":false,"wrong_values":2,"message":"two taps differ","payload_bytes":3}');
INSERT INTO events VALUES(11,4,1799076918000000,'sdc',NULL,NULL,4,NULL,'{"wrong_values":1,"message":"p: 4","payload_bytes":5,"error_lines":1}');
INSERT INTO events VALUES(14,5,1799077004500000,'due','silence',NULL,31,'restart','{"closing_line":"soft APP reboot TIME:2027-01-04-15-36-52"}');
INSERT INTO events VALUES(15,5,1799076981000000,'critical_sdc',NULL,NULL,7,NULL,'{"critical":true,"wrong_values":1,"message":"critical p: 1","payload_bytes":14,"error_lines":1}');
INSERT INTO events VALUES(16,5,1799076993000000,'sdc',NULL,NULL,19,NULL,'{"wrong_values":2,"message":"p: 2","payload_bytes":10,"error_lines":2}');
CREATE TABLE outputs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);
INSERT INTO outputs VALUES(1,X'0000803f0000a040000000c0');
INSERT INTO outputs VALUES(2,X'0000803f00000041000000c0');
INSERT INTO outputs VALUES(3,X'0000803f00003041000000c0');
INSERT INTO outputs VALUES(4,X'0000803f00003442000000c0');
INSERT INTO outputs VALUES(5,X'0000803f00008c42000000c0');
INSERT INTO outputs VALUES(6,X'0000803f00000343000000c0');
INSERT INTO outputs VALUES(8,X'0000803f00000442000000c0');
INSERT INTO outputs VALUES(9,X'0000803f0000b442000000c0');
CREATE TABLE repairs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    words    INTEGER NOT NULL,
    flips    TEXT
);
INSERT INTO repairs VALUES(1,1,'[{"bits":1073741824,"memory":"weights","offset":5,"tensor":"head.weight"}]');
INSERT INTO repairs VALUES(3,1,'[{"bits":1073741824,"memory":"weights","offset":11,"tensor":"head.weight"}]');
INSERT INTO repairs VALUES(4,1,'[{"bits":1073741824,"memory":"weights","offset":45,"tensor":"head.weight"}]');
INSERT INTO repairs VALUES(6,1,'[{"bits":1073741824,"memory":"weights","offset":131,"tensor":"head.weight"}]');
INSERT INTO repairs VALUES(8,1,'[{"bits":1073741824,"memory":"weights","offset":33,"tensor":"head.weight"}]');
CREATE TABLE readings (
    source_id INTEGER NOT NULL REFERENCES count_sources,
    time_us   INTEGER NOT NULL,
    count     INTEGER NOT NULL,
    PRIMARY KEY (source_id, time_us)
) WITHOUT ROWID;
INSERT INTO readings VALUES(1,1799076952000000,0);
INSERT INTO readings VALUES(1,1799076962000000,200);
INSERT INTO readings VALUES(1,1799076972000000,400);
INSERT INTO readings VALUES(1,1799076982000000,600);
INSERT INTO readings VALUES(1,1799076992000000,800);
INSERT INTO readings VALUES(1,1799077002000000,1000);
INSERT INTO readings VALUES(1,1799077012000000,1200);
INSERT INTO readings VALUES(1,1799077022000000,1400);
INSERT INTO readings VALUES(1,1799077032000000,1600);
INSERT INTO readings VALUES(1,1799077042000000,1800);
INSERT INTO readings VALUES(1,1799077052000000,2000);
INSERT INTO readings VALUES(1,1799077062000000,2000);
INSERT INTO readings VALUES(1,1799077072000000,2000);
INSERT INTO readings VALUES(1,1799077082000000,2000);
INSERT INTO readings VALUES(1,1799077092000000,2000);
INSERT INTO readings VALUES(1,1799077102000000,2000);
INSERT INTO readings VALUES(1,1799077112000000,2000);
INSERT INTO readings VALUES(1,1799077122000000,2200);
INSERT INTO readings VALUES(1,1799077132000000,2400);
INSERT INTO readings VALUES(1,1799077142000000,2600);
INSERT INTO readings VALUES(1,1799077152000000,2800);
INSERT INTO readings VALUES(1,1799077162000000,3000);
INSERT INTO readings VALUES(1,1799077172000000,3200);
INSERT INTO readings VALUES(1,1799077182000000,3400);
INSERT INTO readings VALUES(1,1799077192000000,3600);
INSERT INTO readings VALUES(1,1799077202000000,3800);
INSERT INTO readings VALUES(1,1799077212000000,4000);
INSERT INTO readings VALUES(1,1799077222000000,4200);
INSERT INTO readings VALUES(1,1799077232000000,4400);
INSERT INTO readings VALUES(1,1799077242000000,4600);
INSERT INTO readings VALUES(1,1799077252000000,4800);
INSERT INTO readings VALUES(1,1799077262000000,5000);
INSERT INTO readings VALUES(1,1799077272000000,5200);
INSERT INTO readings VALUES(1,1799077282000000,5400);
INSERT INTO readings VALUES(1,1799077292000000,5600);
INSERT INTO readings VALUES(1,1799077302000000,5800);
CREATE TABLE positions (
    id              INTEGER PRIMARY KEY,
    dut             TEXT NOT NULL,
    from_us         INTEGER,
    to_us           INTEGER,
    facility_factor REAL,
    attenuation     REAL
, origin TEXT);
INSERT INTO positions VALUES(1,'a',NULL,NULL,200000.0,0.5,NULL);
INSERT INTO positions VALUES(2,'b',NULL,NULL,200000.0,0.5,NULL);
INSERT INTO positions VALUES(3,'c',NULL,NULL,300000.0,0.8000000000000000444,'table.csv');
CREATE TABLE ledger (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    stale_from_us INTEGER, -- NULL when all is up to date
    revision      INTEGER NOT NULL,
    counts_per_s  REAL
, beam_until_us INTEGER);
INSERT INTO ledger VALUES(1,NULL,12,20.0,1799077303000000);
CREATE TABLE event_tags (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    fluence  REAL,
    flux     REAL,
    left_out TEXT
);
INSERT INTO event_tags VALUES(1,10000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(2,16000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(3,22000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(4,90000000.0,2000000.0,'excluded');
INSERT INTO event_tags VALUES(5,140000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(6,181421738.0,0.0,'beam_off');
INSERT INTO event_tags VALUES(7,181421738.0,0.0,NULL);
INSERT INTO event_tags VALUES(8,234000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(9,348000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(10,625770.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(11,12800000.0,3200000.0,NULL);
INSERT INTO event_tags VALUES(14,372000000.0,4800000.0,NULL);
INSERT INTO event_tags VALUES(15,259200000.0,4800000.0,NULL);
INSERT INTO event_tags VALUES(16,316800000.0,4800000.0,NULL);
CREATE TABLE count_sources (
    id        INTEGER PRIMARY KEY,
    timezone  TEXT NOT NULL COLLATE NOCASE,
    in_force  INTEGER NOT NULL DEFAULT 0,
    counter   TEXT NOT NULL DEFAULT '' COLLATE NOCASE, -- the column that the user chose, if any
    kind      TEXT NOT NULL DEFAULT 'total',
    offset_us INTEGER NOT NULL DEFAULT 0,              -- added to its readings' times
    UNIQUE (timezone, counter, kind)
);
INSERT INTO count_sources VALUES(1,'UTC',1,'','total',1000000);
CREATE TABLE facility (
    key   TEXT PRIMARY KEY,
    value REAL NOT NULL
) WITHOUT ROWID;
INSERT INTO facility VALUES('calibration_percent',10.0);
INSERT INTO facility VALUES('facility_factor',200000.0);
CREATE TABLE baselines (
    workload TEXT PRIMARY KEY,
    baseline TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO baselines VALUES('hard','w');
CREATE TABLE target (
    class  TEXT NOT NULL,
    events INTEGER NOT NULL
);
INSERT INTO target VALUES('sdc',50);
CREATE TABLE destinations (
    name     TEXT PRIMARY KEY,
    progress TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO destinations VALUES('dashboard','{"cursor":9,"parked":[],"url":9191974}');
CREATE TABLE beam_marks (
    id        INTEGER PRIMARY KEY,
    time_us   INTEGER NOT NULL,
    flux      REAL,
    undone_us INTEGER
);
INSERT INTO beam_marks VALUES(1,1799076852000000,4000000.0,NULL);
CREATE TABLE exclusions (
    id        INTEGER PRIMARY KEY,
    dut       TEXT, -- NULL for every board
    from_us   INTEGER NOT NULL,
    to_us     INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    user      TEXT,
    undone_us INTEGER
);
INSERT INTO exclusions VALUES(1,'b',1799077002000000,1799077012000000,'moved by hand','operator',NULL);
INSERT INTO exclusions VALUES(2,NULL,1799077152000000,1799077202000000,'a mistake','operator',1799077257376133);
CREATE TABLE judged_runs (
    run_id   INTEGER PRIMARY KEY REFERENCES runs,
    workload TEXT NOT NULL
);
INSERT INTO judged_runs VALUES(3,'filter');
INSERT INTO judged_runs VALUES(5,'gemm');
CREATE TABLE payloads (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);
INSERT INTO payloads VALUES(10,X'00ff10');
INSERT INTO payloads VALUES(11,X'703a20340a');
INSERT INTO payloads VALUES(15,X'637269746963616c20703a20310a');
INSERT INTO payloads VALUES(16,X'703a20320a703a20330a');
CREATE TABLE log_sets (
    id        INTEGER PRIMARY KEY,
    folder    TEXT NOT NULL,
    dut_id    INTEGER NOT NULL REFERENCES duts,
    side      TEXT NOT NULL,
    timezone  TEXT NOT NULL COLLATE NOCASE,
    offset_us INTEGER NOT NULL DEFAULT 0, -- has been added to the times of its runs
    UNIQUE (folder, dut_id, side, timezone)
);
INSERT INTO log_sets VALUES(1,'/tmp/campaign/logs',3,'server','UTC',2000000);
INSERT INTO log_sets VALUES(2,'/tmp/campaign/logs',3,'board','UTC',2000000);
CREATE TABLE logs (
    id         INTEGER PRIMARY KEY,
    set_id     INTEGER NOT NULL REFERENCES log_sets,
    name       TEXT NOT NULL,
    side       TEXT NOT NULL,           -- who wrote it: 'server' or 'board'
    path       TEXT NOT NULL,
    size       INTEGER NOT NULL,
    hash       INTEGER NOT NULL,
    pattern    TEXT,                    -- that marked errors critical
    run_id     INTEGER REFERENCES runs,
    twin_id    INTEGER REFERENCES logs, -- in place of a run: the server's log of the same one
    board_file TEXT,                    -- these four tell twins: #LOGFILE, #BEGIN, and the first #IT and its number
    began      TEXT,
    mark       TEXT,
    mark_index INTEGER,
    timed      INTEGER NOT NULL,        -- its lines carry times
    total_ns   INTEGER NOT NULL,        -- the final plausible AccTime
    closed_us  INTEGER,                 -- from its start to the server's closing line
    normal     INTEGER NOT NULL         -- it was working until that line
);
INSERT INTO logs VALUES(1,1,'2027_01_04_15_35_12_gemm_ECC_OFF_c.log','server','/tmp/campaign/logs/2027_01_04_15_35_12_gemm_ECC_OFF_c.log',1085,-775887192023886911,NULL,4,NULL,NULL,'Y:2027 M:01 D:04 Time:15:35:12','0 KerTime:0.8000000 AccTime:0.8000000',0,0,16000000000,20000000,1);
INSERT INTO logs VALUES(2,1,'2027_01_04_15_36_12_gemm_ECC_OFF_c.log','server','/tmp/campaign/logs/2027_01_04_15_36_12_gemm_ECC_OFF_c.log',2525,2205046062714722520,NULL,5,NULL,NULL,'Y:2027 M:01 D:04 Time:15:36:12','0 KerTime:0.8000000 AccTime:0.8000000',0,1,24000000000,40000000,0);
INSERT INTO logs VALUES(3,2,'2027_01_04_15_36_13_gemm_ECC_OFF_c.log','board','/tmp/campaign/logs/2027_01_04_15_36_13_gemm_ECC_OFF_c.log',1522,-2461646421448589401,NULL,NULL,2,NULL,'Y:2027 M:01 D:04 Time:15:36:12','0 KerTime:0.8000000 AccTime:0.8000000',0,0,24000000000,NULL,0);
CREATE TABLE tallies (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    class    TEXT NOT NULL,
    left_out TEXT NOT NULL, -- '' for those that count
    cause    TEXT NOT NULL, -- '' for an SDC
    events   INTEGER NOT NULL, -- after the key's columns, or SQLite 3.40's integrity check misreads it
    PRIMARY KEY (slice_us, run_id, class, left_out, cause)
) WITHOUT ROWID;
INSERT INTO tallies VALUES(1799076600000000,1,'critical_sdc','','',2);
INSERT INTO tallies VALUES(1799076600000000,1,'due','','crash',1);
INSERT INTO tallies VALUES(1799076600000000,1,'sdc','','',2);
INSERT INTO tallies VALUES(1799076600000000,1,'sdc','beam_off','',1);
INSERT INTO tallies VALUES(1799076600000000,1,'sdc','excluded','',1);
INSERT INTO tallies VALUES(1799076600000000,2,'sdc','','',2);
INSERT INTO tallies VALUES(1799076600000000,4,'sdc','','',1);
INSERT INTO tallies VALUES(1799076600000000,5,'critical_sdc','','',1);
INSERT INTO tallies VALUES(1799076600000000,5,'due','','silence',1);
INSERT INTO tallies VALUES(1799076600000000,5,'sdc','','',1);
INSERT INTO tallies VALUES(1799077200000000,3,'sdc','','',1);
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
INSERT INTO exposure VALUES(1,1799076600000000,145279564.20000001788,126.0,0.0,159421738.0,140.0,0.0,140.0,80.710869000000002417,140.0,72.639782100000005017,9.0000000000000017763,0.0,79.710869000000002413,9.9999999999999982236,0.0);
INSERT INTO exposure VALUES(2,1799076600000000,156600000.0,84.339782100000007854,0.0,174000000.0,92.710869000000002415,0.0,93.710869000000002419,87.0,93.710869000000002419,78.30000000000001137,0.0,0.0,87.0,0.0,0.0);
INSERT INTO exposure VALUES(2,1799077200000000,83320435.799999997021,41.660217899999999247,0.0,92578262.0,46.289130999999997585,0.0,46.289130999999997585,46.289130999999997585,46.289130999999997585,41.660217899999999247,0.0,0.0,46.289130999999997585,0.0,0.0);
INSERT INTO exposure VALUES(3,1799077200000000,2669543.9139999998733,1.3347719569999998423,0.0,2480418.0,1.2402090000000001168,0.0,1.3420160000000000977,13.0,13.0,1.3347719569999998423,0.0,0.0,1.2402090000000001168,0.0,0.0);
INSERT INTO exposure VALUES(4,1799076600000000,51200000.0,16.0,0.0,60800000.0,19.0,0.0,20.0,20.0,20.0,16.0,0.0,16.0,19.0,0.0,19.0);
INSERT INTO exposure VALUES(5,1799076600000000,115200000.0,24.0,0.0,141600000.0,29.5,0.0,29.800000000000000711,30.0,30.0,24.0,0.0,0.0,29.5,0.0,0.0);
CREATE TABLE bursts (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    from_us  INTEGER NOT NULL,
    to_us    INTEGER NOT NULL,
    events   INTEGER NOT NULL,
    PRIMARY KEY (slice_us, run_id)
) WITHOUT ROWID;
INSERT INTO bursts VALUES(1799076600000000,1,1799076967289131,1799076973289131,3);
CREATE TABLE retags (
    id             INTEGER PRIMARY KEY,
    first_event_id INTEGER NOT NULL
);
INSERT INTO retags VALUES(1,14);
INSERT INTO retags VALUES(2,14);
INSERT INTO retags VALUES(3,2);
INSERT INTO retags VALUES(4,11);
INSERT INTO retags VALUES(5,4);
INSERT INTO retags VALUES(6,9);
INSERT INTO retags VALUES(7,9);
CREATE TABLE beam_minutes (
    minute_us INTEGER PRIMARY KEY,
    counts    REAL NOT NULL,
    known_s   REAL NOT NULL
);
INSERT INTO beam_minutes VALUES(1799076900000000,140.0,7.0);
INSERT INTO beam_minutes VALUES(1799076960000000,1200.0,60.0);
INSERT INTO beam_minutes VALUES(1799077020000000,660.0,60.0);
INSERT INTO beam_minutes VALUES(1799077080000000,540.0,60.0);
INSERT INTO beam_minutes VALUES(1799077140000000,1200.0,60.0);
INSERT INTO beam_minutes VALUES(1799077200000000,1200.0,60.0);
INSERT INTO beam_minutes VALUES(1799077260000000,860.0,43.0);
CREATE INDEX xids_by_run ON xids (run_id);
CREATE INDEX runs_by_workload ON runs (dut_id, workload, setup_id);
CREATE INDEX runs_by_start ON runs (dut_id, started_us);
CREATE INDEX runs_by_end ON runs (ended_us);
CREATE INDEX events_by_time ON events (time_us);
CREATE INDEX events_by_run ON events (run_id, iteration);
CREATE TRIGGER reading_added AFTER INSERT ON readings BEGIN
    UPDATE ledger SET stale_from_us = NEW.time_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.time_us;
END;
CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
    UPDATE ledger SET stale_from_us = NEW.time_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.time_us;
END;
CREATE TRIGGER event_changed AFTER UPDATE OF run_id, time_us, class, set_aside ON events BEGIN
    UPDATE ledger SET stale_from_us = min(ifnull(stale_from_us, OLD.time_us), OLD.time_us, NEW.time_us);
END;
CREATE TRIGGER event_removed AFTER DELETE ON events BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER reading_changed AFTER UPDATE ON readings BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER reading_removed AFTER DELETE ON readings BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_added AFTER INSERT ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_changed AFTER UPDATE ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE TRIGGER position_removed AFTER DELETE ON positions BEGIN UPDATE ledger SET stale_from_us = 0; END;
CREATE INDEX positions_by_board ON positions (dut, from_us);
CREATE INDEX journal_notes ON journal (id) WHERE kind = 'note';
CREATE INDEX judged_runs_by_workload ON judged_runs (workload);
CREATE INDEX logs_by_name ON logs (name, side);
CREATE INDEX logs_by_run ON logs (run_id);
CREATE INDEX logs_by_twin ON logs (twin_id);
CREATE INDEX logs_by_begin ON logs (side, began);
CREATE TRIGGER progress_added AFTER INSERT ON progress BEGIN
    UPDATE ledger SET stale_from_us = NEW.from_us WHERE stale_from_us IS NULL OR stale_from_us > NEW.from_us;
END;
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
CREATE VIEW event_log AS
SELECT e.id,
       strftime('%Y-%m-%dT%H:%M:%fZ', e.time_us / 1000 / 1e3, 'unixepoch') AS time,
       d.name AS dut,
       r.workload,
       e.class,
       e.cause,
       t.fluence,
       t.flux,
       CASE WHEN t.event_id IS NULL THEN 'pending' ELSE t.left_out END AS left_out,
       (SELECT simulated FROM campaign) AS simulated,
       e.run_id,
       e.iteration,
       e.time_us,
       e.details,
       f.flips,
       e.cured_by,
       CASE WHEN e.class = 'due' THEN (SELECT json_group_array(line) FROM xids WHERE run_id = e.run_id) END AS xids,
       (SELECT readings FROM telemetry WHERE dut_id = d.id AND time_us BETWEEN e.time_us - 60000000 AND e.time_us
        ORDER BY time_us DESC LIMIT 1) AS telemetry
FROM events e
JOIN runs r ON r.id = e.run_id
JOIN duts d ON d.id = r.dut_id
LEFT JOIN event_tags t ON t.event_id = e.id
LEFT JOIN repairs f ON f.event_id = e.id;
CREATE VIEW run_log AS
SELECT r.id,
       d.name AS dut,
       r.workload,
       strftime('%Y-%m-%dT%H:%M:%fZ', r.started_us / 1000 / 1e3, 'unixepoch') AS started,
       strftime('%Y-%m-%dT%H:%M:%fZ', r.ended_us / 1000 / 1e3, 'unixepoch') AS ended,
       r.ending,
       r.iterations,
       (SELECT CASE WHEN sum(sdc_s - sdc_unknown_s - sdc_excluded_s) > 1e-7 THEN sum(sdc_fluence) END
        FROM exposure WHERE run_id = r.id) AS sdc_fluence,
       (SELECT CASE WHEN sum(due_s - due_unknown_s - due_excluded_s) > 1e-7 THEN sum(due_fluence) END
        FROM exposure WHERE run_id = r.id) AS due_fluence,
       (SELECT simulated FROM campaign) AS simulated,
       s.description AS setup
FROM runs r
JOIN duts d ON d.id = r.dut_id
LEFT JOIN setups s ON s.id = r.setup_id;
CREATE VIEW journal_log AS
SELECT j.id,
       strftime('%Y-%m-%dT%H:%M:%fZ', j.time_us / 1000 / 1e3, 'unixepoch') AS time,
       d.name AS dut,
       j.kind,
       j.user,
       j.text
FROM journal j
LEFT JOIN duts d ON d.id = j.dut_id;
CREATE VIEW beam_log AS
SELECT r.time_us + s.offset_us AS time_us, r.count, s.kind
FROM count_sources s
JOIN readings r ON r.source_id = s.id
WHERE s.in_force;
COMMIT;
