-- What people have said of tasks. It belongs to no run, and rows are only added: a task's newest one
-- holds, and one with neither an answer nor an exclusion undoes those before it.
CREATE TABLE correction (
    uid        TEXT NOT NULL PRIMARY KEY,
    taskset    TEXT NOT NULL,
    task_key   TEXT NOT NULL,
    -- As JSON, digests that tell the task from others with its key.
    identity   TEXT NOT NULL,
    answer     TEXT,
    excluded   INTEGER NOT NULL,
    reason     TEXT,
    author     TEXT,
    created_at TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The corrections that a scoring was made with. A corrected task's reference is in task_answer. An
-- excluded task has no row in result, which takes it out of every figure; its traces keep their scores.
CREATE TABLE task_correction (
    scoring    INTEGER NOT NULL REFERENCES scoring,
    task       INTEGER NOT NULL REFERENCES task,
    correction TEXT NOT NULL REFERENCES correction,
    excluded   INTEGER NOT NULL,
    PRIMARY KEY (scoring, task)
) STRICT, WITHOUT ROWID;

CREATE VIEW corrections AS
SELECT taskset, task_key, answer, excluded, reason, author, created_at FROM correction;

-- A copy of the choice that a judge or a hook named, from the score's detail.
ALTER TABLE score ADD COLUMN verdict TEXT;
UPDATE score SET verdict = json_extract(detail, '$.verdict')
WHERE CASE WHEN json_valid(detail) THEN json_type(detail, '$.verdict') = 'text' END;

DROP VIEW scores;
DROP VIEW score_history;

CREATE VIEW scores AS
SELECT r.name AS run, c.uid AS trace_id, t.key AS task_key, s.kind, s.name, s.score, s.weight,
       s.detail, s.carried, c.agent, x.rollout, a.uid AS episode_id, s.verdict
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN score s ON s.scoring = x.scoring AND s.trace = c.id;

CREATE VIEW score_history AS
SELECT r.name AS run, c.uid AS trace_id, t.key AS task_key, s.kind, s.name, s.score, s.weight,
       s.detail, s.carried, c.agent, x.rollout, a.uid AS episode_id, g.number AS scoring, s.verdict
FROM run r
JOIN scoring g ON g.run = r.id
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = g.id AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
WHERE r.scoring IS NOT NULL AND g.completed_at IS NOT NULL;

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('correction', 'correction', '200 1'),
    ('task_correction', 'task_correction', '2000 100 1');
