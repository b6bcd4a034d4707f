-- As in 0001, everything here must parse in SQLite 3.37. That and DuckDB agree on how to take a number
-- out of JSON, but not text, so text that a view shows has a column of its own.

-- These go first, as every ALTER TABLE parses all the views again. 0002_views.sql has the new ones.
DROP VIEW calls;
DROP VIEW runs;
DROP VIEW tasks;
DROP VIEW tool_calls;
DROP VIEW messages;
DROP VIEW scores;
DROP VIEW score_history;

-- The training step of the model under test.
ALTER TABLE run ADD COLUMN step INTEGER;
UPDATE run SET step = (SELECT json_extract(t.fields, '$.trainer_group.step') FROM task t
                       WHERE t.run = run.id AND t.position = 0)
WHERE source = 'serve';

-- A copy of the config's, which is too long to parse for each episode.
ALTER TABLE scoring ADD COLUMN pass_threshold REAL NOT NULL DEFAULT 1.0;
UPDATE scoring SET pass_threshold = coalesce(json_extract(config, '$.pass_threshold') + 0.0, 1.0)
WHERE json_valid(config);

-- The runs view reads the cached summaries. The first release had another name for one figure, and
-- gave tasks that all agree an interval of no width.
UPDATE scoring SET summary = json_set(summary, '$.pending', json_extract(summary, '$.owed'))
WHERE CASE WHEN json_valid(summary) THEN json_type(summary, '$.owed') = 'integer' END;
-- Today's is that of `Sample::estimate_within`, where 3.84... is the square of Z95.
UPDATE scoring SET summary = json_set(summary, '$.figures.reward.ci95', json((
    SELECT CASE WHEN mean BETWEEN 0 AND 1
                THEN json_array(mean - unseen * mean, mean + unseen * (1 - mean)) END
    FROM (SELECT json_extract(scoring.summary, '$.figures.reward.mean') AS mean,
                 3.841458820694124 / (3.841458820694124 + coalesce(
                     json_extract(scoring.summary, '$.figures.reward.clusters'),
                     json_extract(scoring.summary, '$.figures.reward.tasks'))) AS unseen))))
WHERE CASE WHEN json_valid(summary) THEN json_extract(summary, '$.figures.reward.ci95[1]')
                                       - json_extract(summary, '$.figures.reward.ci95[0]') < 1e-12 END;

-- The reference that a scoring gave a task, where that is not task.answer.
CREATE TABLE task_answer (
    scoring INTEGER NOT NULL REFERENCES scoring,
    task    INTEGER NOT NULL REFERENCES task,
    answer  TEXT,
    PRIMARY KEY (scoring, task)
) STRICT, WITHOUT ROWID;

-- Set while task_answer lacks the rows of a scoring that the first release made. SQL cannot render
-- templates, so rollbook adds them afterwards, and until then its references are unknown.
ALTER TABLE scoring ADD COLUMN lacks_answers INTEGER NOT NULL DEFAULT 0;
UPDATE scoring SET lacks_answers = 1
WHERE CASE WHEN json_valid(config) THEN
    EXISTS (SELECT 1 FROM json_each(config, '$.env.taskset.task.rewards') reward
            WHERE CASE WHEN reward.type = 'object'
                       THEN json_type(reward.value, '$.answer') IS NOT NULL END)
    OR EXISTS (SELECT 1 FROM scoring other
               WHERE other.run = scoring.run AND json_valid(other.config)
                 AND json_extract(other.config, '$.env.taskset.task.answer')
                     IS NOT json_extract(scoring.config, '$.env.taskset.task.answer'))
END;

-- The number of the scoring that was current until this one was completed. NULL for a run's first,
-- and for those that the first release made.
ALTER TABLE scoring ADD COLUMN replaced INTEGER;

-- The summary that it had before another scoring changed the run's totals. Its figures of traces hold
-- until its own results change.
ALTER TABLE scoring ADD COLUMN former_summary TEXT;

-- Lets the viewer count the truncated episodes of any filter without reading the others.
CREATE INDEX episode_truncated ON episode (task, rollout) WHERE truncated;

-- A copy of the answer that the grader read, from its detail. Of a trace's scores in a scoring, only
-- the heaviest that read one has it: among equals, the first by name.
ALTER TABLE score ADD COLUMN extracted TEXT;
UPDATE score SET extracted = json_extract(detail, '$.extracted')
WHERE (kind, name) = (
    SELECT s.kind, s.name FROM score s
    WHERE s.scoring = score.scoring AND s.trace = score.trace
      AND CASE WHEN json_valid(s.detail) THEN json_type(s.detail, '$.extracted') <> 'null' END
    ORDER BY s.weight DESC NULLS LAST, s.name LIMIT 1);

-- Tells the results view whether an episode had a judge, and what it cost. A query uses it only if
-- it repeats this condition.
CREATE INDEX call_by_judge ON call (task, rollout, attempt, purpose, agent, cost)
WHERE purpose = 'judge' OR agent = 'judge';

-- The input tokens that were written to a cache, and those of them that it keeps for an hour.
ALTER TABLE call ADD COLUMN cache_write_tokens INTEGER;
ALTER TABLE call ADD COLUMN hour_cache_write_tokens INTEGER;

-- Finds the calls of a trace, which has no row of its own until its episode ends. Ids start with
-- the time, so a commit writes only near the end of this index.
CREATE INDEX call_by_trace ON call (trace);
-- Leads from a tool call's answer to how the tool ended.
CREATE UNIQUE INDEX tool_result_by_message ON tool_result (message);
-- Finds the runs that are being planned or removed, which every new run looks for.
CREATE INDEX run_hidden ON run (id) WHERE scoring IS NULL;
-- Serves merge and rm.
CREATE INDEX toolset_by_run ON toolset (run);

-- Long text, kept once however many tasks, messages and runs have it.
CREATE TABLE long_text (
    digest BLOB NOT NULL PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

-- A merge stores the use before the text, so that no rm takes the text away in between.
CREATE TABLE long_text_use (
    run    INTEGER NOT NULL REFERENCES run,
    digest BLOB NOT NULL,
    PRIMARY KEY (run, digest)
) STRICT, WITHOUT ROWID;

-- These tell rm whether another run has it too.
CREATE INDEX long_text_use_by_digest ON long_text_use (digest);
CREATE INDEX attachment_use_by_digest ON attachment_use (digest);

-- If it is set, content is empty. Only what a user or the system said is stored so.
ALTER TABLE message ADD COLUMN long_text BLOB REFERENCES long_text;

-- Where a task's column is empty, its value is its pieces in order: each a lead, and then a long text.
CREATE TABLE piece (
    task      INTEGER NOT NULL REFERENCES task,
    -- The column's name.
    part      TEXT NOT NULL,
    position  INTEGER NOT NULL,
    long_text BLOB REFERENCES long_text,
    -- If they are set, only these characters of the text, from 1, and as a JSON string.
    start     INTEGER,
    length    INTEGER,
    lead      TEXT NOT NULL,
    PRIMARY KEY (task, part, position)
) STRICT, WITHOUT ROWID;

-- A suite is only its cells, and ends with the last of them. No run has the name of a suite.
CREATE TABLE suite_cell (
    -- The order of the suite's tasksets and models.
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    suite   TEXT NOT NULL,
    -- What the suite calls them, which need not be what the run does.
    taskset TEXT NOT NULL,
    model   TEXT NOT NULL,
    run     INTEGER NOT NULL REFERENCES run,
    UNIQUE (suite, taskset, model),
    UNIQUE (run, suite)
) STRICT;

-- Both tables name an episode by its public id, which is the same in every copy of the run.

-- The episodes that `review` has drawn.
CREATE TABLE draw (
    run     INTEGER NOT NULL REFERENCES run,
    episode TEXT NOT NULL,
    -- From 1. The highest place is the size of the run's sample.
    place   INTEGER NOT NULL,
    PRIMARY KEY (run, episode)
) STRICT, WITHOUT ROWID;

-- Rows are only added. One with neither a value nor a verdict withdraws those before it.
CREATE TABLE label (
    run        INTEGER NOT NULL REFERENCES run,
    episode    TEXT NOT NULL,
    name       TEXT NOT NULL,
    -- Later than that of every earlier label of this episode and name, whatever the clock says.
    created_at TEXT NOT NULL,
    value      REAL,
    verdict    TEXT,
    note       TEXT,
    author     TEXT,
    sampled    INTEGER NOT NULL,
    PRIMARY KEY (run, episode, name, created_at)
) STRICT, WITHOUT ROWID;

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

-- A copy of the choice that a judge or a hook named, from the score's detail.
ALTER TABLE score ADD COLUMN verdict TEXT;
UPDATE score SET verdict = json_extract(detail, '$.verdict')
WHERE CASE WHEN json_valid(detail) THEN json_type(detail, '$.verdict') = 'text' END;

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('call', 'call_by_judge', '400000 2 1 1 1 1 1'),
    ('call', 'call_by_trace', '1600000 2'),
    ('correction', 'correction', '200 1'),
    ('episode', 'episode_truncated', '8000 2 1'),
    ('label', 'label', '2000 100 1 1 1'),
    ('long_text', 'sqlite_autoindex_long_text_1', '20000 1'),
    ('piece', 'piece', '80000 4 2 1'),
    ('task_answer', 'task_answer', '200000 10000 1'),
    ('task_correction', 'task_correction', '2000 100 1'),
    ('tool_result', 'tool_result_by_message', '800000 1');
ANALYZE sqlite_schema;
