-- Tables are private and named in the singular; the views at the end are public.
-- Everything here must parse in SQLite 3.37, and the views must mean the same in DuckDB.
-- The writer numbers rows itself from sqlite_sequence, so that it can insert many at once.

CREATE TABLE run (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    uid          TEXT NOT NULL UNIQUE,
    name         TEXT NOT NULL UNIQUE,
    -- The current scoring. NULL hides a run that is still being planned, or being removed.
    scoring      INTEGER REFERENCES scoring,
    taskset      TEXT NOT NULL,
    env          TEXT NOT NULL,
    model        TEXT,
    source       TEXT NOT NULL,
    created_at   TEXT NOT NULL,
    tasks        INTEGER NOT NULL DEFAULT 0,
    rollouts     INTEGER NOT NULL DEFAULT 0,
    planned      INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 1,
    task_digest  TEXT,
    -- A JSON list.
    tags         TEXT NOT NULL DEFAULT '[]',
    -- As JSON, which shards of how many it holds. While some are missing, so are their tasks.
    share        TEXT,
    -- For one shard: a bit for each task of the whole run, set for its own.
    places       BLOB,
    -- As JSON, which runs of other files were merged into it, and the ids that their rows got.
    merged       TEXT
) STRICT;

CREATE TABLE scoring (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    run          INTEGER NOT NULL REFERENCES run,
    number       INTEGER NOT NULL,
    created_at   TEXT NOT NULL,
    completed_at TEXT,
    -- The merged keys; those that decide results; and the layers, from which resume rebuilds them.
    config       TEXT NOT NULL,
    identity     TEXT NOT NULL,
    layers       TEXT NOT NULL,
    -- A cache. Whoever is about to change the run clears it, and fills it when done.
    summary      TEXT,
    UNIQUE (run, number)
) STRICT;

CREATE TABLE task (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    run      INTEGER NOT NULL REFERENCES run,
    -- The order of play. A task belongs to its run once run.tasks is above this.
    position INTEGER NOT NULL,
    idx      INTEGER NOT NULL,
    key      TEXT NOT NULL,
    cluster  TEXT,
    answer   TEXT,
    fields   TEXT NOT NULL,
    prompt   TEXT,
    -- The prompt, where it is a list of messages.
    messages TEXT,
    data     TEXT NOT NULL,
    UNIQUE (run, position),
    UNIQUE (run, key)
) STRICT;

-- Finds a run's clusters, which most runs do not have, without reading its tasks.
CREATE INDEX task_by_cluster ON task (run, position, cluster) WHERE cluster <> '';

-- Text only: its place in a conversation is on the node. Rollouts of one run share their prompts.
CREATE TABLE message (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    run       INTEGER NOT NULL REFERENCES run,
    role      TEXT NOT NULL,
    extra     TEXT,
    reasoning TEXT,
    content   TEXT NOT NULL
) STRICT;

CREATE TABLE tool_call (
    message   INTEGER NOT NULL REFERENCES message,
    position  INTEGER NOT NULL,
    uid       TEXT NOT NULL,
    name      TEXT NOT NULL,
    arguments TEXT NOT NULL,
    PRIMARY KEY (message, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolset (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    run   INTEGER NOT NULL REFERENCES run,
    specs TEXT NOT NULL
) STRICT;

-- The bytes of a data: URL, which JSON elsewhere names as "attachment:DIGEST".
CREATE TABLE attachment (
    digest     TEXT NOT NULL PRIMARY KEY,
    media_type TEXT NOT NULL,
    bytes      BLOB NOT NULL
) STRICT;

CREATE TABLE attachment_use (
    run    INTEGER NOT NULL REFERENCES run,
    digest TEXT NOT NULL REFERENCES attachment,
    PRIMARY KEY (run, digest)
) STRICT, WITHOUT ROWID;

-- The journal: attempt, call and tool_result are written while an episode is played.

CREATE TABLE attempt (
    task       INTEGER NOT NULL REFERENCES task,
    rollout    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    -- The attempt may reuse the calls of attempts from this number on.
    origin     INTEGER NOT NULL,
    uid        TEXT NOT NULL,
    started_at TEXT NOT NULL,
    PRIMARY KEY (task, rollout, number)
) STRICT, WITHOUT ROWID;

-- Finds an episode by its public id.
CREATE INDEX attempt_by_uid ON attempt (uid);

CREATE TABLE call (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    task             INTEGER NOT NULL,
    rollout          INTEGER NOT NULL,
    attempt          INTEGER NOT NULL,
    -- Which role, which of that role's rollouts in the episode, and which try of that rollout.
    agent            TEXT NOT NULL,
    ordinal          INTEGER NOT NULL,
    retry            INTEGER NOT NULL,
    trace            TEXT NOT NULL,
    seq              INTEGER NOT NULL,
    purpose          TEXT NOT NULL,
    -- The number of the scoring that a judge's call served.
    scoring          INTEGER,
    model            TEXT,
    finish_reason    TEXT,
    input_tokens     INTEGER,
    cached_tokens    INTEGER,
    output_tokens    INTEGER,
    reasoning_tokens INTEGER,
    cost             REAL,
    started_ms       INTEGER NOT NULL,
    latency_ms       INTEGER,
    -- The request's hash; NULL for a call that was imported.
    request          BLOB,
    -- The ids of the request's new messages, as JSON, and the message that they follow.
    parent           INTEGER REFERENCES message,
    sent             TEXT,
    reply            INTEGER REFERENCES message,
    error_type       TEXT,
    status_code      INTEGER,
    error            TEXT,
    -- What an outside program was answered with, in zstd; a resume gives it the same bytes.
    response         BLOB,
    -- Under client.tokens, the server's ids and logprobs, less what an earlier call of the trace has.
    tokens           BLOB,
    FOREIGN KEY (task, rollout, attempt) REFERENCES attempt
) STRICT;

-- Loads a slot's journal, and sums a run's spend.
CREATE INDEX call_by_slot ON call (task, rollout, attempt);

CREATE TABLE tool_result (
    -- The call whose reply asked for the tool, and which of its tool calls this answers.
    call        INTEGER NOT NULL REFERENCES call,
    position    INTEGER NOT NULL,
    message     INTEGER NOT NULL REFERENCES message,
    exit_code   INTEGER,
    duration_ms INTEGER NOT NULL,
    -- The rollout's state afterwards, if a tool that is not run again on resume changed it.
    state       TEXT,
    PRIMARY KEY (call, position)
) STRICT, WITHOUT ROWID;

-- The record: an episode lands in these tables in one transaction. Ids follow the order of landing.

CREATE TABLE episode (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    task             INTEGER NOT NULL,
    rollout          INTEGER NOT NULL,
    attempt          INTEGER NOT NULL,
    turns            INTEGER NOT NULL,
    truncated        INTEGER NOT NULL,
    input_tokens     INTEGER,
    cached_tokens    INTEGER,
    output_tokens    INTEGER,
    reasoning_tokens INTEGER,
    cost             REAL,
    duration_ms      INTEGER,
    resumed          INTEGER NOT NULL,
    diverged         INTEGER NOT NULL,
    -- The first failure, the env's or a trace's, as the episode was played.
    error_type       TEXT,
    error            TEXT,
    -- The env's own failure, as JSON.
    failure          TEXT,
    UNIQUE (task, rollout, attempt),
    FOREIGN KEY (task, rollout, attempt) REFERENCES attempt
) STRICT;

CREATE TABLE trace (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    episode        INTEGER NOT NULL REFERENCES episode,
    uid            TEXT NOT NULL,
    agent          TEXT NOT NULL,
    trainable      INTEGER NOT NULL,
    model          TEXT,
    ok             INTEGER NOT NULL,
    stop_condition TEXT,
    truncated      INTEGER NOT NULL,
    turns          INTEGER NOT NULL,
    last_reply     INTEGER REFERENCES message,
    toolset        INTEGER REFERENCES toolset,
    started_ms     INTEGER NOT NULL,
    boot_ms        INTEGER,
    setup_ms       INTEGER,
    agent_ms       INTEGER,
    finalize_ms    INTEGER,
    scoring_ms     INTEGER,
    -- What few traces have, as JSON: errors, state, info, and a task of their own.
    extra          TEXT
) STRICT;

-- With the last reply, so that the viewer's text filter reads no trace.
CREATE INDEX trace_by_episode ON trace (episode, id, last_reply);
-- Serves joins between the views on trace_id.
CREATE INDEX trace_by_uid ON trace (uid);

CREATE TABLE node (
    trace   INTEGER NOT NULL REFERENCES trace,
    idx     INTEGER NOT NULL,
    parent  INTEGER,
    message INTEGER NOT NULL REFERENCES message,
    sampled INTEGER NOT NULL,
    PRIMARY KEY (trace, idx)
) STRICT, WITHOUT ROWID;

-- Pairs a node's tool call with the message that answered it.
CREATE TABLE tool_answer (
    trace    INTEGER NOT NULL REFERENCES trace,
    idx      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    message  INTEGER NOT NULL REFERENCES message,
    PRIMARY KEY (trace, idx, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE score (
    scoring INTEGER NOT NULL REFERENCES scoring,
    trace   INTEGER NOT NULL REFERENCES trace,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    score   REAL,
    weight  REAL,
    carried INTEGER NOT NULL,
    detail  TEXT,
    PRIMARY KEY (scoring, trace, kind, name)
) STRICT, WITHOUT ROWID;

-- Where each slot stands in a scoring: its latest episode, and that episode's verdict. The key
-- puts a run's rewards side by side in task order, so statistics and resume read nothing else.
CREATE TABLE result (
    scoring    INTEGER NOT NULL REFERENCES scoring,
    task       INTEGER NOT NULL REFERENCES task,
    rollout    INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    episode    INTEGER NOT NULL REFERENCES episode,
    ok         INTEGER NOT NULL,
    reward     REAL,
    given_up   INTEGER NOT NULL,
    error_type TEXT,
    error      TEXT,
    PRIMARY KEY (scoring, task, rollout)
) STRICT, WITHOUT ROWID;

CREATE VIEW runs AS
SELECT r.name AS run, r.uid AS run_id, r.taskset, r.env, r.model, r.source, r.created_at,
       r.planned, s.config, r.tasks, r.rollouts, s.number AS scoring, r.tags
FROM run r
JOIN scoring s ON s.id = r.scoring;

CREATE VIEW tasks AS
SELECT r.name AS run, t.key AS task_key, t.idx, t.prompt, t.answer, t.data, t.cluster, t.fields
FROM run r
JOIN task t ON t.run = r.id
WHERE r.scoring IS NOT NULL AND t.position < r.tasks;

CREATE VIEW episodes AS
SELECT r.name AS run, a.uid AS episode_id, t.key AS task_key, x.rollout, x.attempt, x.ok, x.reward,
       x.error_type, e.turns, e.input_tokens, e.output_tokens, e.cost, a.started_at, e.duration_ms,
       e.resumed, e.diverged, e.truncated, x.error
FROM run r
JOIN result x ON x.scoring = r.scoring
JOIN task t ON t.id = x.task AND t.run = r.id
JOIN episode e ON e.id = x.episode
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt;

-- Here and in calls, the test of position is always true. It keeps the planner off the index of
-- keys, whose order is scattered over the file.
CREATE VIEW attempts AS
SELECT r.name AS run, a.uid AS episode_id, t.key AS task_key, e.rollout, e.attempt,
       coalesce(x.ok, CASE WHEN e.error_type IS NULL THEN 1 ELSE 0 END) AS ok, x.reward,
       CASE WHEN x.ok IS NULL THEN e.error_type ELSE x.error_type END AS error_type,
       e.turns, e.input_tokens, e.output_tokens, e.cost, a.started_at, e.duration_ms,
       e.resumed, e.diverged, e.truncated,
       CASE WHEN x.ok IS NULL THEN e.error ELSE x.error END AS error
FROM run r
JOIN task t ON t.run = r.id
JOIN episode e ON e.task = t.id
JOIN attempt a ON a.task = e.task AND a.rollout = e.rollout AND a.number = e.attempt
LEFT JOIN result x
       ON x.scoring = r.scoring AND x.task = e.task AND x.rollout = e.rollout AND x.episode = e.id
WHERE r.scoring IS NOT NULL AND t.position >= 0;

-- In the views of traces and their parts, the joins repeat what their keys imply, so that a query
-- can start from either end: from a run's name or from a trace's id.
CREATE VIEW traces AS
SELECT r.name AS run, a.uid AS episode_id, c.uid AS trace_id, t.key AS task_key, c.agent,
       c.trainable, c.model,
       -- A replay can mend a trace whose only failure was its scoring.
       CASE WHEN x.ok = 1 THEN 1 ELSE c.ok END AS ok,
       CASE WHEN x.ok = 1 OR c.ok = 1 THEN
           (SELECT sum(s.score * s.weight) FROM score s
            WHERE s.scoring = x.scoring AND s.trace = c.id AND s.kind = 'reward')
       END AS reward,
       c.stop_condition, c.truncated, c.turns,
       (SELECT m.content FROM message m WHERE m.id = c.last_reply) AS last_reply,
       x.rollout
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id;

CREATE VIEW scores AS
SELECT r.name AS run, c.uid AS trace_id, t.key AS task_key, s.kind, s.name, s.score, s.weight,
       s.detail, s.carried, c.agent, x.rollout, a.uid AS episode_id
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN score s ON s.scoring = x.scoring AND s.trace = c.id;

CREATE VIEW score_history AS
SELECT r.name AS run, c.uid AS trace_id, t.key AS task_key, s.kind, s.name, s.score, s.weight,
       s.detail, s.carried, c.agent, x.rollout, a.uid AS episode_id, g.number AS scoring
FROM run r
JOIN scoring g ON g.run = r.id
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = g.id AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
WHERE r.scoring IS NOT NULL AND g.completed_at IS NOT NULL;

CREATE VIEW messages AS
SELECT r.name AS run, c.uid AS trace_id, n.idx, n.parent, m.role, m.content, m.reasoning, n.sampled,
       a.uid AS episode_id, t.key AS task_key, c.agent
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN node n ON n.trace = c.id
JOIN message m ON m.id = n.message;

CREATE VIEW tool_calls AS
SELECT r.name AS run, c.uid AS trace_id, n.idx, k.name, k.arguments,
       (SELECT m.content FROM tool_answer w JOIN message m ON m.id = w.message
        WHERE w.trace = n.trace AND w.idx = n.idx AND w.position = k.position) AS result,
       k.uid AS tool_call_id, a.uid AS episode_id, t.key AS task_key, c.agent
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN node n ON n.trace = c.id
JOIN tool_call k ON k.message = n.message;

CREATE VIEW calls AS
SELECT r.name AS run, a.uid AS episode_id, t.key AS task_key, k.rollout, k.attempt, k.agent,
       k.trace AS trace_id, k.seq, k.purpose, k.scoring, k.model, k.finish_reason, k.input_tokens,
       k.cached_tokens, k.output_tokens, k.cost, k.latency_ms, k.error, k.reasoning_tokens,
       k.status_code
FROM run r
JOIN task t ON t.run = r.id
JOIN attempt a ON a.task = t.id
JOIN call k ON k.task = a.task AND k.rollout = a.rollout AND k.attempt = a.number
WHERE r.scoring IS NOT NULL AND t.position >= 0;

-- Fixed statistics for the query planner: the shape of a typical file. With none, SQLite takes a
-- run for ten rows, and joins two views by reading one run once for each row of the other.
ANALYZE sqlite_schema;
DROP TABLE IF EXISTS sqlite_stat4;
INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('run', 'sqlite_autoindex_run_1', '20 1'),
    ('run', 'sqlite_autoindex_run_2', '20 1'),
    ('scoring', 'sqlite_autoindex_scoring_1', '20 1 1'),
    ('task', 'sqlite_autoindex_task_1', '200000 10000 1'),
    -- Made to look dearer, so that a whole run is read in the order of play and not of its keys.
    ('task', 'sqlite_autoindex_task_2', '200000 20000 1'),
    ('task', 'task_by_cluster', '2000 100 1 1'),
    ('attempt', 'attempt', '800000 4 1 1'),
    ('attempt', 'attempt_by_uid', '800000 1'),
    ('call', 'call_by_slot', '1600000 8 2 2'),
    ('episode', 'sqlite_autoindex_episode_1', '800000 4 1 1'),
    ('result', 'result', '800000 40000 4 1'),
    ('trace', 'trace_by_episode', '800000 1 1 1'),
    ('trace', 'trace_by_uid', '800000 1'),
    ('score', 'score', '1600000 80000 2 1 1'),
    ('node', 'node', '3200000 4 1'),
    ('message', NULL, '3200000'),
    ('tool_call', 'tool_call', '800000 1 1'),
    ('tool_answer', 'tool_answer', '800000 1 1 1'),
    ('tool_result', 'tool_result', '800000 1 1');
ANALYZE sqlite_schema;
