-- The documented views. They are recreated after every migration.

DROP VIEW IF EXISTS event_log;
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

DROP VIEW IF EXISTS run_log;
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

DROP VIEW IF EXISTS journal_log;
CREATE VIEW journal_log AS
SELECT j.id,
       strftime('%Y-%m-%dT%H:%M:%fZ', j.time_us / 1000 / 1e3, 'unixepoch') AS time,
       d.name AS dut,
       j.kind,
       j.user,
       j.text
FROM journal j
LEFT JOIN duts d ON d.id = j.dut_id;

DROP VIEW IF EXISTS beam_log;
CREATE VIEW beam_log AS
SELECT r.time_us + s.offset_us AS time_us, r.count, s.kind
FROM count_sources s
JOIN readings r ON r.source_id = s.id
WHERE s.in_force;
