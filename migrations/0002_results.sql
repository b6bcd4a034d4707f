-- As in 0001, everything here must parse in SQLite 3.37, and the views must mean the same in DuckDB.
-- The two agree on how to take a number out of JSON, but not text, so text has columns of its own.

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

DROP VIEW calls;
CREATE VIEW calls AS
SELECT r.name AS run, a.uid AS episode_id, t.key AS task_key, k.rollout, k.attempt, k.agent,
       k.trace AS trace_id, k.seq, k.purpose, k.scoring, k.model, k.finish_reason, k.input_tokens,
       k.cached_tokens, k.output_tokens, k.cost, k.latency_ms, k.error, k.reasoning_tokens,
       k.status_code, k.cache_write_tokens
FROM run r
JOIN task t ON t.run = r.id
JOIN attempt a ON a.task = t.id
JOIN call k ON k.task = a.task AND k.rollout = a.rollout AND k.attempt = a.number
WHERE r.scoring IS NOT NULL AND t.position >= 0;

-- Finds the calls of a trace, which has no row of its own until its episode ends. Ids start with
-- the time, so a commit writes only near the end of this index.
CREATE INDEX call_by_trace ON call (trace);
-- Leads from a tool call's answer to how the tool ended.
CREATE UNIQUE INDEX tool_result_by_message ON tool_result (message);
-- Finds the runs that are being planned or removed, which every new run looks for.
CREATE INDEX run_hidden ON run (id) WHERE scoring IS NULL;
-- Serves merge and rm.
CREATE INDEX toolset_by_run ON toolset (run);

DROP VIEW runs;
DROP VIEW tasks;
DROP VIEW tool_calls;

-- The figures come from the cached summary, f. Without one, those that need no statistics are counted.
-- What is excluded does not count. The tasks of an imported run need not all have as many episodes.
CREATE VIEW runs AS
SELECT r.name AS run, r.uid AS run_id, r.taskset, r.env, r.model, r.source, r.created_at,
       r.kept_slots AS planned, s.config, r.kept_tasks AS tasks, r.rollouts,
       s.number AS scoring, r.tags, r.step,
       coalesce(CAST(json_extract(f.summary, '$.ok') AS BIGINT),
                (SELECT count(*) FROM result x WHERE x.scoring = s.id AND x.ok = 1)) AS ok,
       coalesce(CAST(json_extract(f.summary, '$.errored') AS BIGINT),
                (SELECT count(*) FROM result x WHERE x.scoring = s.id AND x.ok = 0)) AS errored,
       coalesce(CAST(json_extract(f.summary, '$.pending') AS BIGINT),
                r.kept_slots - (SELECT count(*) FROM result x WHERE x.scoring = s.id
                                AND (x.ok = 1 OR x.given_up = 1 OR x.attempt >= r.max_attempts))
       ) AS pending,
       CASE WHEN f.id IS NULL THEN
           (SELECT avg((SELECT avg(x.reward) FROM result x WHERE x.scoring = s.id AND x.task = t.id))
            FROM task t WHERE t.run = r.id AND t.position >= 0)
       ELSE CAST(json_extract(f.summary, '$.figures.reward.mean') AS DOUBLE) END AS mean,
       CAST(json_extract(f.summary, '$.figures.reward.stderr') AS DOUBLE) AS stderr,
       CAST(json_extract(f.summary, '$.figures.reward.ci95[0]') AS DOUBLE) AS ci_low,
       CAST(json_extract(f.summary, '$.figures.reward.ci95[1]') AS DOUBLE) AS ci_high,
       CASE WHEN f.id IS NULL THEN
           (SELECT sum(k.cost) FROM task t JOIN call k ON k.task = t.id
            WHERE t.run = r.id AND t.position >= 0)
       ELSE CAST(json_extract(f.summary, '$.figures.cost') AS DOUBLE) END AS cost
FROM (SELECT u.*,
             u.tasks - (SELECT count(*) FROM task_correction y
                        WHERE y.scoring = u.scoring AND y.excluded = 1) AS kept_tasks,
             u.planned - CASE WHEN u.planned = u.tasks * u.rollouts
                 THEN u.rollouts * (SELECT count(*) FROM task_correction y
                                    WHERE y.scoring = u.scoring AND y.excluded = 1)
                 ELSE (SELECT count(*) FROM task_correction y JOIN episode e ON e.task = y.task
                       WHERE y.scoring = u.scoring AND y.excluded = 1 AND e.attempt = (
                           SELECT min(o.attempt) FROM episode o
                           WHERE o.task = e.task AND o.rollout = e.rollout))
             END AS kept_slots
      FROM run u) r
JOIN scoring s ON s.id = r.scoring
LEFT JOIN scoring f ON f.id = r.scoring AND json_valid(f.summary);

CREATE VIEW tasks AS
SELECT r.name AS run, t.key AS task_key, t.idx, t.prompt, t.answer, t.data, t.cluster, t.fields,
       CASE WHEN g.lacks_answers = 1 THEN NULL WHEN w.task IS NULL THEN t.answer ELSE w.answer
       END AS current_answer,
       coalesce((SELECT y.excluded FROM task_correction y
                 WHERE y.scoring = r.scoring AND y.task = t.id), 0) AS excluded
FROM run r
JOIN whole_task t ON t.run = r.id
LEFT JOIN scoring g ON g.id = r.scoring
LEFT JOIN task_answer w ON w.scoring = r.scoring AND w.task = t.id
WHERE r.scoring IS NOT NULL AND t.position < r.tasks;

CREATE VIEW tool_calls AS
SELECT r.name AS run, c.uid AS trace_id, n.idx, k.name, k.arguments,
       (SELECT m.content FROM message m WHERE m.id = w.message) AS result,
       k.uid AS tool_call_id, a.uid AS episode_id, t.key AS task_key, c.agent, k.position,
       CASE WHEN u.exit_code = 0 THEN 0 WHEN u.exit_code <> 0 THEN 1 END AS is_error,
       u.exit_code, u.duration_ms
FROM run r
JOIN task t ON t.run = r.id
JOIN result x ON x.scoring = r.scoring AND x.task = t.id
JOIN episode e ON e.id = x.episode AND e.task = x.task AND e.rollout = x.rollout
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
JOIN trace c ON c.episode = e.id
JOIN node n ON n.trace = c.id
JOIN tool_call k ON k.message = n.message
LEFT JOIN tool_answer w ON w.trace = n.trace AND w.idx = n.idx AND w.position = k.position
LEFT JOIN tool_result u ON u.message = w.message;

-- c is the last trainable trace. j is any one call of a judge: without one, all that the episode
-- used is the agents'. With one, the agents' calls are those of this attempt, and those of earlier
-- attempts whose replies it reused. In the judged envs, the role `judge` is a judge too.
CREATE VIEW results AS
SELECT r.name AS run, coalesce(r.model, c.model) AS model, r.taskset, r.step, a.uid AS episode_id,
       t.key AS task_key, x.rollout, x.ok, x.reward,
       CASE WHEN x.reward >= g.pass_threshold - 1e-9 THEN 1 WHEN x.reward IS NOT NULL THEN 0
       END AS passed,
       x.error_type, t.prompt,
       CASE WHEN g.lacks_answers = 1 THEN NULL WHEN w.task IS NULL THEN t.answer ELSE w.answer
       END AS reference,
       (SELECT m.content FROM message m WHERE m.id = c.last_reply) AS reply,
       (SELECT s.extracted FROM score s
        WHERE s.scoring = x.scoring AND s.trace = c.id AND s.extracted IS NOT NULL) AS extracted,
       c.stop_condition, e.turns,
       CASE WHEN j.id IS NULL THEN e.input_tokens ELSE
           (SELECT sum(k.input_tokens) FROM call k
            WHERE k.task = x.task AND k.rollout = x.rollout AND k.purpose = 'agent'
              AND NOT (k.agent = 'judge' AND r.env LIKE '%agentic-judge')
              AND (k.attempt = x.attempt OR k.reply IN (
                   SELECT n.message FROM trace o JOIN node n ON n.trace = o.id WHERE o.episode = e.id)))
       END AS agent_input_tokens,
       CASE WHEN j.id IS NULL THEN e.output_tokens ELSE
           (SELECT sum(k.output_tokens) FROM call k
            WHERE k.task = x.task AND k.rollout = x.rollout AND k.purpose = 'agent'
              AND NOT (k.agent = 'judge' AND r.env LIKE '%agentic-judge')
              AND (k.attempt = x.attempt OR k.reply IN (
                   SELECT n.message FROM trace o JOIN node n ON n.trace = o.id WHERE o.episode = e.id)))
       END AS agent_output_tokens,
       CASE WHEN j.id IS NULL THEN e.cost ELSE
           (SELECT sum(k.cost) FROM call k
            WHERE k.task = x.task AND k.rollout = x.rollout AND k.purpose = 'agent'
              AND NOT (k.agent = 'judge' AND r.env LIKE '%agentic-judge')
              AND (k.attempt = x.attempt OR k.reply IN (
                   SELECT n.message FROM trace o JOIN node n ON n.trace = o.id WHERE o.episode = e.id)))
       END AS agent_cost,
       CASE WHEN j.id IS NULL THEN 0.0 ELSE
           (SELECT sum(k.cost) FROM call k
            WHERE k.task = x.task AND k.rollout = x.rollout AND k.attempt BETWEEN a.origin AND a.number
              AND (k.purpose = 'judge' OR k.agent = 'judge')
              AND (k.purpose = 'judge' OR r.env LIKE '%agentic-judge'))
       END AS judge_cost,
       a.started_at, e.duration_ms, t.data,
       -- As the reward is, each score is the mean over the trainable traces. Most episodes have one
       -- trace, and need no grouping. Another tool may give a metric a reward's name.
       coalesce(CASE WHEN x.ok = 0 THEN NULL
           WHEN c.id = (SELECT min(o.id) FROM trace o WHERE o.episode = e.id) AND r.source = 'eval' THEN
               (SELECT json_group_object(s.name, s.score) FROM score s
                WHERE s.scoring = x.scoring AND s.trace = c.id)
           ELSE (SELECT json_group_object(name, mean) FROM (
                    SELECT s.name, coalesce(avg(s.score) FILTER (WHERE s.kind = 'reward'), avg(s.score)) AS mean
                    FROM trace o JOIN score s ON s.scoring = x.scoring AND s.trace = o.id
                    WHERE o.episode = e.id AND o.trainable = 1 GROUP BY s.name))
       END, '{}') AS scores,
       e.truncated, x.error
FROM run r
JOIN result x ON x.scoring = r.scoring
JOIN whole_task t ON t.id = x.task AND t.run = r.id
JOIN episode e ON e.id = x.episode
JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
LEFT JOIN scoring g ON g.id = r.scoring
LEFT JOIN task_answer w ON w.scoring = x.scoring AND w.task = x.task
LEFT JOIN trace c ON c.id = (SELECT max(o.id) FROM trace o WHERE o.episode = e.id AND o.trainable = 1)
LEFT JOIN call j ON j.id = (
    SELECT min(k.id) FROM call k
    WHERE k.task = x.task AND k.rollout = x.rollout AND k.attempt BETWEEN a.origin AND a.number
      AND (k.purpose = 'judge' OR k.agent = 'judge')
      AND (k.purpose = 'judge' OR r.env LIKE '%agentic-judge'));

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('call', 'call_by_judge', '400000 2 1 1 1 1 1'),
    ('call', 'call_by_trace', '1600000 2'),
    ('episode', 'episode_truncated', '8000 2 1'),
    ('task_answer', 'task_answer', '200000 10000 1'),
    ('tool_result', 'tool_result_by_message', '800000 1');
ANALYZE sqlite_schema;
