-- A simulated campaign as beamrig 0.3.0 stored it. campaign-3.json has the results of that release. Never edit it.
PRAGMA application_id = 1111834957; PRAGMA user_version = 3;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE campaign (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    name       TEXT NOT NULL,
    simulated  INTEGER NOT NULL,
    created_us INTEGER NOT NULL
);
INSERT INTO campaign VALUES(1,'format-3',1,1799413760087456);
CREATE TABLE configs (
    id             INTEGER PRIMARY KEY,
    time_us        INTEGER NOT NULL,
    version        TEXT NOT NULL,
    agents_address TEXT NOT NULL,
    status_address TEXT NOT NULL,
    config         TEXT NOT NULL
);
INSERT INTO configs VALUES(1,1799413760087456,'0.3.0','127.0.0.1:45175','127.0.0.1:37069',replace('{\n "name": "format-3",\n "agents": "127.0.0.1:45175",\n "status": "127.0.0.1:37069",\n "beam": {\n  "counts": "counts",\n  "timezone": "UTC",\n  "facility_factor": 200000.0,\n  "calibration_percent": 10\n },\n "workloads": [\n  {\n   "name": "w",\n   "bundle": "/tmp/campaign/plain.bundle",\n   "threads": 1,\n   "scrub_every": "50ms"\n  },\n  {\n   "name": "hard",\n   "bundle": "/tmp/campaign/hard.bundle",\n   "threads": 1,\n   "baseline": "w"\n  },\n  {\n   "name": "filter",\n   "command": "sh /tmp/campaign/filter.sh"\n  }\n ],\n "boards": [\n  {\n   "name": "a",\n   "workloads": [\n    "w",\n    "hard"\n   ],\n   "turn_time": "1h"\n  },\n  {\n   "name": "b",\n   "workloads": "filter"\n  }\n ],\n "positions": [\n  {\n   "board": "a",\n   "attenuation": 0.5\n  },\n  {\n   "board": "b",\n   "attenuation": 0.5\n  }\n ],\n "simulated": true,\n "target": {\n  "class": "sdc",\n  "events": 50\n },\n "timeouts": {\n  "hang": "10s"\n }\n}','\n',char(10)));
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
INSERT INTO duts VALUES(1,'a','paused',0,0,'itself','hard','time',1799413761.0549550056,NULL,9407,'3c174b25232116d5',48,1799410213442772);
INSERT INTO duts VALUES(2,'b','paused',0,0,'itself','filter',NULL,NULL,NULL,12,'e535652bd1e4d0d3',18,1799410213442774);
INSERT INTO duts VALUES(3,'c','retired',0,0,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL);
CREATE TABLE journal (
    id      INTEGER PRIMARY KEY,
    time_us INTEGER NOT NULL,
    dut_id  INTEGER REFERENCES duts,
    kind    TEXT NOT NULL,
    user    TEXT,
    text    TEXT
);
INSERT INTO journal VALUES(1,1799413760698992,2,'workload',NULL,'about to fail');
INSERT INTO journal VALUES(2,1799413761054976,1,'next','root','the turn is hard''s');
INSERT INTO journal VALUES(3,1799413762056975,NULL,'stop',NULL,'each workload finishes its iteration');
INSERT INTO journal VALUES(4,1799413762476713,NULL,'import','root','1 logs from /tmp/campaign/logs');
INSERT INTO journal VALUES(5,1799413762576705,NULL,'import','root','1 positions from positions.csv');
INSERT INTO journal VALUES(6,1799413762664007,NULL,'beam','root','nominally on from 2023-12-06T23:00:00.000Z');
INSERT INTO journal VALUES(7,1799413762781568,NULL,'beam','root','nominally off from 2023-12-07T01:00:00.000Z');
INSERT INTO journal VALUES(8,1799413762854693,NULL,'offset','root','2s is added to the times of the set of logs ''1''');
INSERT INTO journal VALUES(9,1799413762917915,NULL,'offset','root','1s is added to the count log''s times');
INSERT INTO journal VALUES(10,1799413763005410,NULL,'exclude','root','c, from 2023-12-07T00:00:05.500Z to 2023-12-07T00:00:06.500Z: moved');
INSERT INTO journal VALUES(11,1799413763079174,NULL,'note','root','aligned');
CREATE TABLE telemetry (
    dut_id   INTEGER NOT NULL REFERENCES duts,
    time_us  INTEGER NOT NULL,
    readings TEXT,
    PRIMARY KEY (dut_id, time_us)
) WITHOUT ROWID;
INSERT INTO telemetry VALUES(1,1799413760263268,'{"gpus":[{"ecc":true,"ecc_corrected":12,"ecc_uncorrected":1,"index":0,"memory_clock_mhz":7000,"sm_clock_mhz":1500,"temperature_c":61}],"nvml":true}');
INSERT INTO telemetry VALUES(1,1799413760753146,'{"gpus":[{"ecc":true,"ecc_corrected":12,"ecc_uncorrected":1,"index":0,"memory_clock_mhz":7000,"sm_clock_mhz":1500,"temperature_c":61}],"nvml":true}');
INSERT INTO telemetry VALUES(1,1799413761254056,'{"gpus":[{"ecc":true,"ecc_corrected":12,"ecc_uncorrected":1,"index":0,"memory_clock_mhz":7000,"sm_clock_mhz":1500,"temperature_c":61}],"nvml":true}');
INSERT INTO telemetry VALUES(2,1799413760295692,'{"gpus":[{"ecc":true,"ecc_corrected":12,"ecc_uncorrected":1,"index":0,"memory_clock_mhz":7000,"sm_clock_mhz":1500,"temperature_c":61}],"nvml":true}');
INSERT INTO telemetry VALUES(2,1799413760774836,'{"gpus":[{"ecc":true,"ecc_corrected":12,"ecc_uncorrected":1,"index":0,"memory_clock_mhz":7000,"sm_clock_mhz":1500,"temperature_c":61}],"nvml":true}');
CREATE TABLE xids (
    id      INTEGER PRIMARY KEY,
    dut_id  INTEGER NOT NULL REFERENCES duts,
    run_id  INTEGER REFERENCES runs,
    time_us INTEGER NOT NULL,
    code    INTEGER NOT NULL,
    line    TEXT
);
INSERT INTO xids VALUES(1,1,1,1799413760332260,31,'NVRM: Xid (PCI:0000:01:00): 31, pid=1, MMU Fault');
INSERT INTO xids VALUES(2,2,2,1799413760355367,31,'NVRM: Xid (PCI:0000:01:00): 31, pid=1, MMU Fault');
CREATE TABLE setups (
    id          INTEGER PRIMARY KEY,
    description TEXT NOT NULL UNIQUE -- JSON with sorted keys
);
INSERT INTO setups VALUES(1,'{"backend":"cpu","batch":1,"device":"AMD EPYC","ecc":"unknown","hardening":"none","inputs_hash":"57944fc22d3e15cc","libraries":"engine 2","model":"model","precision":"fp32","scrub_period_s":0.050000000000000003,"seeded_weights":false,"weights_hash":"03cc8bb2a0963a7e"}');
INSERT INTO setups VALUES(2,'{"command":"sh /tmp/campaign/filter.sh","design":"fir","header":"design=fir taps=16","source":"program","taps":16}');
INSERT INTO setups VALUES(3,'{"backend":"cpu","batch":1,"device":"AMD EPYC","ecc":"unknown","hardening":"maximals-tight","hardening_hash":"d48ac96a1fd71c7e","inputs_hash":"57944fc22d3e15cc","libraries":"engine 2","model":"model","precision":"fp32","scrub_period_s":60.0,"seeded_weights":false,"weights_hash":"03cc8bb2a0963a7e"}');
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
INSERT INTO runs VALUES(1,1,'w','["--bundle","/tmp/campaign/plain.bundle","--threads=1","--scrub-every=0.05"]',1,25655,1799413760155055,1799413760714937,'crash',NULL,4422,550810206,1799413760712514,3547269704379);
INSERT INTO runs VALUES(2,2,'filter','["--command","sh /tmp/campaign/filter.sh"]',2,25656,1799413760163762,1799413760699082,'device_error','{"message":"the filter failed","reason":"device_error","time_ns":3547256298434,"type":"ending"}',5,515496058,1799413760698833,3547256049648);
INSERT INTO runs VALUES(3,2,'filter','["--command","sh /tmp/campaign/filter.sh"]',2,25675,1799413760703726,1799413761961584,'stopped',NULL,12,1250867879,1799413761961582,3548518808215);
INSERT INTO runs VALUES(4,1,'w','["--bundle","/tmp/campaign/plain.bundle","--threads=1","--scrub-every=0.05"]',1,25680,1799413760726890,1799413761134821,'stopped','{"checked_share":0.98681363460412541,"duty_cycle":0.98681363460412541,"elapsed_s":0.39392401500000002,"iterations":3280,"reason":"stopped","sdcs":2,"time_ns":3547692079975,"type":"ending"}',3280,388729589,1799413761134810,3547692068553);
INSERT INTO runs VALUES(5,1,'hard','["--bundle","/tmp/campaign/hard.bundle","--threads=1"]',3,25692,1799413761145048,1799413762132522,'stopped','{"checked_share":0.99758313519322639,"duty_cycle":0.99758313519322639,"elapsed_s":0.96070992200000005,"iterations":9407,"reason":"stopped","sdcs":8,"time_ns":3548689750191,"type":"ending"}',9407,958388016,1799413762132509,3548689737156);
INSERT INTO runs VALUES(6,3,'gemm',NULL,4,NULL,1701907202000000,1701907208000000,'board_lost',NULL,6,4800000000,1701907208000000,NULL);
CREATE TABLE progress (
    run_id      INTEGER NOT NULL REFERENCES runs,
    to_us       INTEGER NOT NULL,
    from_us     INTEGER NOT NULL,
    due_from_us INTEGER NOT NULL,
    iterations  INTEGER NOT NULL,
    busy_ns     INTEGER NOT NULL,
    PRIMARY KEY (run_id, to_us, from_us)
) WITHOUT ROWID;
INSERT INTO progress VALUES(1,1799413760232571,1799413760161269,1799413760161388,571,71224823);
INSERT INTO progress VALUES(1,1799413760712514,1799413760232380,1799413760232380,3851,479585383);
INSERT INTO progress VALUES(2,1799413760285218,1799413760181022,1799413760285218,1,104195312);
INSERT INTO progress VALUES(2,1799413760389635,1799413760285237,1799413760285237,1,103965682);
INSERT INTO progress VALUES(2,1799413760596365,1799413760389675,1799413760389675,2,205551238);
INSERT INTO progress VALUES(2,1799413760698833,1799413760596384,1799413760596384,1,101783826);
INSERT INTO progress VALUES(3,1799413760812240,1799413760709438,1799413760812240,1,102801492);
INSERT INTO progress VALUES(3,1799413761859391,1799413760812168,1799413760812168,10,1045917907);
INSERT INTO progress VALUES(3,1799413761961582,1799413761859431,1799413761859431,1,102148480);
INSERT INTO progress VALUES(4,1799413760810728,1799413760740891,1799413760741005,601,66203819);
INSERT INTO progress VALUES(4,1799413760917649,1799413760810700,1799413760810700,876,106546986);
INSERT INTO progress VALUES(4,1799413761117358,1799413760917688,1799413760917688,1667,199231267);
INSERT INTO progress VALUES(4,1799413761134810,1799413761117342,1799413761117342,136,16747517);
INSERT INTO progress VALUES(5,1799413761210732,1799413761171769,1799413761171880,269,38930992);
INSERT INTO progress VALUES(5,1799413761318293,1799413761210753,1799413761210753,1352,106982593);
INSERT INTO progress VALUES(5,1799413761511964,1799413761318267,1799413761318267,1596,193399452);
INSERT INTO progress VALUES(5,1799413761712075,1799413761512003,1799413761512003,1851,199702235);
INSERT INTO progress VALUES(5,1799413761812235,1799413761712077,1799413761712077,1683,99840679);
INSERT INTO progress VALUES(5,1799413762014872,1799413761812220,1799413761812220,1751,202285301);
INSERT INTO progress VALUES(5,1799413762114861,1799413762014891,1799413762014891,773,99736794);
INSERT INTO progress VALUES(5,1799413762132509,1799413762114851,1799413762114851,132,17509970);
INSERT INTO progress VALUES(6,1701907208000000,1701907202200000,1701907203000000,6,4800000000);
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
INSERT INTO events VALUES(1,2,1799413760390668,'sdc',NULL,NULL,2,NULL,'{"critical":false,"wrong_values":3,"message":"three values","payload_bytes":4}');
INSERT INTO events VALUES(2,2,1799413760596403,'critical_sdc',NULL,NULL,4,NULL,'{"critical":true,"message":"the sign"}');
INSERT INTO events VALUES(3,2,1799413760699082,'due','device_error',NULL,6,'restart','{"status":1,"signal":0,"output":"","last_words":{"message":"the filter failed","reason":"device_error","time_ns":3547256298434,"type":"ending"},"operation":null}');
INSERT INTO events VALUES(4,1,1799413760714937,'due','crash',NULL,4423,'restart','{"status":0,"signal":9,"output":"","operation":"pool"}');
INSERT INTO events VALUES(5,4,1799413760814877,'sdc',NULL,NULL,602,NULL,'{"critical":false,"wrong_values":7,"max_difference":2.384185791015625e-7,"nans":0,"infs":0,"shape":"row","rows":1,"columns":7,"inputs":[{"input":1,"class_before":3,"class_after":3}],"batch":1}');
INSERT INTO events VALUES(6,4,1799413760914870,'critical_sdc',NULL,NULL,1431,NULL,'{"critical":true,"wrong_values":11,"max_difference":null,"nans":11,"infs":0,"shape":"row","rows":1,"columns":11,"inputs":[{"input":1,"class_before":3,"class_after":null}],"batch":1}');
INSERT INTO events VALUES(7,4,1799413761017054,'flip','periodic','masked',2295,NULL,NULL);
INSERT INTO events VALUES(8,4,1799413761117441,'flip','periodic','masked',3144,NULL,NULL);
INSERT INTO events VALUES(9,5,1799413761214940,'critical_sdc',NULL,NULL,270,NULL,'{"critical":true,"wrong_values":11,"max_difference":1.0734264552593231,"nans":0,"infs":0,"shape":"row","rows":1,"columns":11,"inputs":[{"input":1,"class_before":3,"class_after":7}],"clamps":19,"clamped_at":"blocks.0.attn.proj","batch":1}');
INSERT INTO events VALUES(10,5,1799413761314896,'sdc',NULL,NULL,1578,NULL,'{"critical":false,"wrong_values":9,"max_difference":1.1920928955078125e-7,"nans":0,"infs":0,"shape":"row","rows":1,"columns":9,"inputs":[{"input":0,"class_before":3,"class_after":3}],"clamps":0,"batch":0}');
INSERT INTO events VALUES(11,5,1799413761412107,'sdc',NULL,NULL,2384,NULL,'{"critical":false,"wrong_values":9,"max_difference":2.384185791015625e-7,"nans":0,"infs":0,"shape":"row","rows":1,"columns":9,"inputs":[{"input":1,"class_before":3,"class_after":3}],"clamps":0,"batch":1}');
INSERT INTO events VALUES(12,5,1799413761512045,'critical_sdc',NULL,NULL,3218,NULL,'{"critical":true,"wrong_values":11,"max_difference":0.10143065452575684,"nans":0,"infs":0,"shape":"row","rows":1,"columns":11,"inputs":[{"input":0,"class_before":3,"class_after":8}],"clamps":17,"clamped_at":"blocks.0.mlp.fc1","batch":0}');
INSERT INTO events VALUES(13,5,1799413761712152,'sdc',NULL,NULL,5069,NULL,'{"critical":false,"wrong_values":10,"max_difference":1.4901161193847656e-7,"nans":0,"infs":0,"shape":"row","rows":1,"columns":10,"inputs":[{"input":0,"class_before":3,"class_after":3}],"clamps":0,"batch":0}');
INSERT INTO events VALUES(14,5,1799413761812089,'sdc',NULL,NULL,6751,NULL,'{"critical":false,"wrong_values":11,"max_difference":0.2682445707032457,"nans":0,"infs":0,"shape":"row","rows":1,"columns":11,"inputs":[{"input":1,"class_before":3,"class_after":3}],"clamps":17,"clamped_at":"blocks.0.mlp.fc2","batch":1}');
INSERT INTO events VALUES(15,5,1799413762014952,'sdc',NULL,NULL,8503,NULL,'{"critical":false,"wrong_values":7,"max_difference":2.4586915969848633e-7,"nans":0,"infs":0,"shape":"row","rows":1,"columns":7,"inputs":[{"input":0,"class_before":3,"class_after":3}],"clamps":0,"batch":0}');
INSERT INTO events VALUES(16,5,1799413762114979,'sdc',NULL,NULL,9276,NULL,'{"critical":false,"wrong_values":11,"max_difference":0.31121232360601425,"nans":0,"infs":0,"shape":"row","rows":1,"columns":11,"inputs":[{"input":0,"class_before":3,"class_after":3}],"clamps":35,"clamped_at":"blocks.1.attn.qkv","batch":0}');
INSERT INTO events VALUES(17,6,1701907204000000,'critical_sdc',NULL,NULL,2,NULL,'{"critical":true,"wrong_values":1,"message":"critical class","payload_bytes":15,"error_lines":1}');
INSERT INTO events VALUES(18,6,1701907206000000,'sdc',NULL,NULL,4,NULL,'{"wrong_values":1,"message":"small","payload_bytes":6,"error_lines":1}');
INSERT INTO events VALUES(19,6,1701907208000000,'due','board_lost',NULL,7,'power_cycle','{"closing_line":"power cycle TIME:2023-12-07-00-00-06"}');
CREATE TABLE outputs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);
INSERT INTO outputs VALUES(5,X'7ee589be9a8cae3ec063193e31eca63f8f1d88becfa4eabe7aed61bf88e7ccbda9923a3f12c3b0bd92b78abf');
INSERT INTO outputs VALUES(6,X'0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff0000c0ff');
INSERT INTO outputs VALUES(9,X'c10fe93d888412bfb4ce9bbc8e99263f75d1b93ecd8133bfe3179abf232f793fbab8663fc3718dbe959e88bf');
INSERT INTO outputs VALUES(10,X'93b92ebf5061cf3e582f94bd758ea73fb3cc4bbed7cc34bff0bb11bf99b3ae3df822953fa16cbdbecb5696bf');
INSERT INTO outputs VALUES(11,X'81e589be998cae3ec363193e31eca63f8f1d88becca4eabe7aed61bf83e7ccbdab923a3f14c3b0bd92b78abf');
INSERT INTO outputs VALUES(12,X'fb1c40bf5caca83e66a586bdc6929a3f596157be4b6c2fbfe8d30abfd01d073e76199f3faf18e8befdeb9cbf');
INSERT INTO outputs VALUES(13,X'94b92ebf4861cf3e5c2f94bd738ea73faecc4bbed7cc34bff0bb11bf95b3ae3df922953fa36cbdbeca5696bf');
INSERT INTO outputs VALUES(14,X'cb1e8eba6d44053fa43cbc3ed7e9a33fb606fdbe040724bfea8085bf21ef7ebe90821d3f2d47303d05906cbf');
INSERT INTO outputs VALUES(15,X'96b92ebf4c61cf3e6b2f94bd758ea73faacc4bbed6cc34bff1bb11bfb2b3ae3df822953f9e6cbdbecb5696bf');
INSERT INTO outputs VALUES(16,X'b973dbbe65b3333f9082ff3d7b9dbf3ffb2a9fbe14461fbfeb2b39bfa95467bee9ed5c3f45c671be9a927ebf');
CREATE TABLE repairs (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    words    INTEGER NOT NULL,
    flips    TEXT
);
INSERT INTO repairs VALUES(5,1,'[{"bits":1,"memory":"weights","offset":947,"tensor":"blocks.1.mlp.fc1.weight"}]');
INSERT INTO repairs VALUES(6,1,'[{"bits":1073741824,"memory":"weights","offset":912,"tensor":"blocks.0.attn.qkv.weight"}]');
INSERT INTO repairs VALUES(7,1,'[{"bits":1,"memory":"weights","offset":360,"tensor":"blocks.1.attn.qkv.weight"}]');
INSERT INTO repairs VALUES(8,1,'[{"bits":1,"memory":"weights","offset":1032,"tensor":"blocks.1.mlp.fc2.weight"}]');
INSERT INTO repairs VALUES(9,1,'[{"bits":1073741824,"memory":"weights","offset":396,"tensor":"blocks.0.attn.proj.weight"}]');
INSERT INTO repairs VALUES(10,1,'[{"bits":1,"memory":"weights","offset":1644,"tensor":"blocks.1.attn.qkv.weight"}]');
INSERT INTO repairs VALUES(11,1,'[{"bits":1,"memory":"weights","offset":817,"tensor":"patch_embed.proj.weight"}]');
INSERT INTO repairs VALUES(12,1,'[{"bits":1073741824,"memory":"weights","offset":1033,"tensor":"blocks.0.mlp.fc1.weight"}]');
INSERT INTO repairs VALUES(13,2,'[{"bits":1,"memory":"weights","offset":445,"tensor":"blocks.0.attn.qkv.weight"},{"bits":1,"memory":"weights","offset":480,"tensor":"blocks.1.mlp.fc1.weight"}]');
INSERT INTO repairs VALUES(14,1,'[{"bits":1073741824,"memory":"weights","offset":1117,"tensor":"blocks.0.mlp.fc2.weight"}]');
INSERT INTO repairs VALUES(15,2,'[{"bits":1,"memory":"weights","offset":1,"tensor":"blocks.0.attn.qkv.bias"},{"bits":1,"memory":"weights","offset":565,"tensor":"blocks.1.mlp.fc2.weight"}]');
INSERT INTO repairs VALUES(16,1,'[{"bits":1073741824,"memory":"weights","offset":1177,"tensor":"blocks.1.attn.qkv.weight"}]');
CREATE TABLE readings (
    source_id INTEGER NOT NULL REFERENCES count_sources,
    time_us   INTEGER NOT NULL,
    count     INTEGER NOT NULL,
    PRIMARY KEY (source_id, time_us)
) WITHOUT ROWID;
INSERT INTO readings VALUES(1,1799413745000000,0);
INSERT INTO readings VALUES(1,1799413748000000,64);
INSERT INTO readings VALUES(1,1799413751000000,118);
INSERT INTO readings VALUES(1,1799413754000000,184);
INSERT INTO readings VALUES(1,1799413757000000,253);
INSERT INTO readings VALUES(1,1799413760000000,304);
INSERT INTO readings VALUES(1,1799413763000000,369);
INSERT INTO readings VALUES(1,1799413766000000,422);
INSERT INTO readings VALUES(1,1799413769000000,483);
INSERT INTO readings VALUES(1,1799413772000000,538);
INSERT INTO readings VALUES(1,1799413775000000,590);
INSERT INTO readings VALUES(1,1799413778000000,646);
INSERT INTO readings VALUES(1,1799413781000000,715);
INSERT INTO readings VALUES(1,1799413784000000,778);
INSERT INTO readings VALUES(1,1799413787000000,848);
INSERT INTO readings VALUES(1,1799413790000000,910);
INSERT INTO readings VALUES(1,1799413793000000,966);
INSERT INTO readings VALUES(1,1799413796000000,1029);
INSERT INTO readings VALUES(1,1799413799000000,1084);
INSERT INTO readings VALUES(1,1799413802000000,1151);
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
INSERT INTO positions VALUES(3,'c',NULL,NULL,200000.0,0.4000000000000000222,'positions.csv');
CREATE TABLE ledger (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    stale_from_us INTEGER, -- NULL when all is up to date
    revision      INTEGER NOT NULL,
    counts_per_s  REAL
, beam_until_us INTEGER);
INSERT INTO ledger VALUES(1,NULL,15,22.333333333333332149,1799413803000000);
CREATE TABLE event_tags (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    fluence  REAL,
    flux     REAL,
    left_out TEXT
);
INSERT INTO event_tags VALUES(1,385740.19999694824218,1700000.0,NULL);
INSERT INTO event_tags VALUES(2,735489.69999694824217,1700000.0,NULL);
INSERT INTO event_tags VALUES(3,910044.0,1700000.0,NULL);
INSERT INTO event_tags VALUES(4,951799.40000152587894,1700000.0,NULL);
INSERT INTO event_tags VALUES(5,1121697.4000015258788,1700000.0,NULL);
INSERT INTO event_tags VALUES(6,1291685.5,1700000.0,NULL);
INSERT INTO event_tags VALUES(7,1473356.8333320617676,2166666.666666666977,'masked');
INSERT INTO event_tags VALUES(8,1690862.0,2166666.666666666977,'masked');
INSERT INTO event_tags VALUES(9,1902109.8333320617676,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(10,2118681.1666679382323,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(11,2329305.0,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(12,2545837.3333320617674,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(13,2979402.5,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(14,3195932.6666679382324,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(15,3635469.1666679382325,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(16,3852194.3333320617677,2166666.666666666977,NULL);
INSERT INTO event_tags VALUES(17,4000000.0,2000000.0,NULL);
INSERT INTO event_tags VALUES(18,8000000.0,2000000.0,'excluded');
INSERT INTO event_tags VALUES(19,12000000.0,2000000.0,NULL);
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
CREATE TABLE beam_marks (
    id        INTEGER PRIMARY KEY,
    time_us   INTEGER NOT NULL,
    flux      REAL,
    undone_us INTEGER
);
INSERT INTO beam_marks VALUES(1,1701903600000000,5000000.0,NULL);
INSERT INTO beam_marks VALUES(2,1701910800000000,0.0,NULL);
CREATE TABLE exclusions (
    id        INTEGER PRIMARY KEY,
    dut       TEXT, -- NULL for every board
    from_us   INTEGER NOT NULL,
    to_us     INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    user      TEXT,
    undone_us INTEGER
);
INSERT INTO exclusions VALUES(1,'c',1701907205500000,1701907206500000,'moved','root',NULL);
CREATE TABLE judged_runs (
    run_id   INTEGER PRIMARY KEY REFERENCES runs,
    workload TEXT NOT NULL
);
INSERT INTO judged_runs VALUES(2,'filter');
INSERT INTO judged_runs VALUES(6,'gemm');
CREATE TABLE payloads (
    event_id INTEGER PRIMARY KEY REFERENCES events,
    data     BLOB NOT NULL
);
INSERT INTO payloads VALUES(1,X'deadbeef');
INSERT INTO payloads VALUES(17,X'637269746963616c20636c6173730a');
INSERT INTO payloads VALUES(18,X'736d616c6c0a');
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
INSERT INTO logs VALUES(1,1,'2023_12_07_00_00_00_gemm_ECC_OFF_c.log','server','/tmp/campaign/logs/2023_12_07_00_00_00_gemm_ECC_OFF_c.log',871,6105404633923793202,NULL,6,NULL,NULL,'Y:2023 M:12 D:07 Time:00:00:00','0 KerTime:0.8000000 AccTime:0.8000000',0,1,4800000000,6000000,0);
CREATE TABLE tallies (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    class    TEXT NOT NULL,
    left_out TEXT NOT NULL, -- '' for those that count
    cause    TEXT NOT NULL, -- '' for an SDC
    events   INTEGER NOT NULL, -- after the key's columns, or SQLite 3.40's integrity check misreads it
    PRIMARY KEY (slice_us, run_id, class, left_out, cause)
) WITHOUT ROWID;
INSERT INTO tallies VALUES(1701907200000000,6,'critical_sdc','','',1);
INSERT INTO tallies VALUES(1701907200000000,6,'due','','board_lost',1);
INSERT INTO tallies VALUES(1701907200000000,6,'sdc','excluded','',1);
INSERT INTO tallies VALUES(1799413200000000,1,'due','','crash',1);
INSERT INTO tallies VALUES(1799413200000000,2,'critical_sdc','','',1);
INSERT INTO tallies VALUES(1799413200000000,2,'due','','device_error',1);
INSERT INTO tallies VALUES(1799413200000000,2,'sdc','','',1);
INSERT INTO tallies VALUES(1799413200000000,4,'critical_sdc','','',1);
INSERT INTO tallies VALUES(1799413200000000,4,'flip','masked','periodic',2);
INSERT INTO tallies VALUES(1799413200000000,4,'sdc','','',1);
INSERT INTO tallies VALUES(1799413200000000,5,'critical_sdc','','',2);
INSERT INTO tallies VALUES(1799413200000000,5,'sdc','','',6);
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
INSERT INTO exposure VALUES(1,1799413200000000,936377.35020076204089,0.55081020599999996889,0.0,941358.00000381469722,0.55374000000000000998,0.0,0.55143600000000003724,4422.0,4422.0,0.55081020599999996889,0.0,0.0,0.55374000000000000998,0.0,0.0);
INSERT INTO exposure VALUES(2,1799413200000000,876343.29859467071949,0.51549605800000009026,0.0,703436.20000076293946,0.41378599999999998715,0.0,0.51773299999999999876,5.0,5.0,0.51549605800000009026,0.0,0.0,0.41378599999999998715,0.0,0.0);
INSERT INTO exposure VALUES(3,1799413200000000,2574694.014138543047,1.2508678789999998492,0.0,2402659.7333335876465,1.1493759999999999532,0.0,1.2521760000000001777,12.0,12.0,1.2508678789999998492,0.0,0.0,1.1493759999999999532,0.0,0.0);
INSERT INTO exposure VALUES(4,1799413200000000,723302.53674173413309,0.38872958899999998649,0.0,732419.63333511352538,0.39382099999999992112,0.0,0.39392399999999999637,3280.0,3280.0,0.38872958899999998649,0.0,0.0,0.39382099999999992112,0.0,0.0);
INSERT INTO exposure VALUES(5,1799413200000000,2076507.3679987324866,0.95838801599999989822,0.0,2081326.0,0.96061199999999991039,0.0,0.96070999999999984186,9407.0,9407.0,0.95838801599999989822,0.0,0.0,0.96061199999999991039,0.0,0.0);
INSERT INTO exposure VALUES(6,1701907200000000,7944827.5862068962306,4.7999999999999998223,0.0,8000000.0,5.0,0.0,5.7999999999999998223,4.9655172413793104979,6.0,3.9724137931034482207,0.82758620689655171265,3.9724137931034482207,4.0,1.0,4.0);
CREATE TABLE bursts (
    slice_us INTEGER NOT NULL,
    run_id   INTEGER NOT NULL REFERENCES runs,
    from_us  INTEGER NOT NULL,
    to_us    INTEGER NOT NULL,
    events   INTEGER NOT NULL,
    PRIMARY KEY (slice_us, run_id)
) WITHOUT ROWID;
INSERT INTO bursts VALUES(1799413200000000,5,1799413761214940,1799413762114979,8);
CREATE TABLE retags (
    id             INTEGER PRIMARY KEY,
    first_event_id INTEGER NOT NULL
);
INSERT INTO retags VALUES(1,1);
INSERT INTO retags VALUES(2,1);
INSERT INTO retags VALUES(3,1);
INSERT INTO retags VALUES(4,18);
CREATE TABLE beam_minutes (
    minute_us INTEGER PRIMARY KEY,
    counts    REAL NOT NULL,
    known_s   REAL NOT NULL
);
INSERT INTO beam_minutes VALUES(1799413740000000,1084.0,54.0);
INSERT INTO beam_minutes VALUES(1799413800000000,67.0,3.0);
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
