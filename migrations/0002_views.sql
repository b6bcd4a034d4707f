-- As in 0001, these must parse in SQLite 3.37, and mean the same in DuckDB.

-- The views named whole_ are private. Each is its table with the long text put back.
CREATE VIEW whole_message AS
SELECT m.id, m.run, m.role, m.extra, m.reasoning,
       CASE WHEN m.long_text IS NULL THEN m.content
            ELSE (SELECT l.body FROM long_text l WHERE l.digest = m.long_text) END AS content
FROM message m;

CREATE VIEW whole_piece AS
SELECT p.task, p.part, p.position,
       p.lead || CASE WHEN p.start IS NULL THEN coalesce(l.body, '')
                      ELSE CAST(json_quote(substr(l.body, p.start, p.length)) AS TEXT) END AS body
FROM piece p
LEFT JOIN long_text l ON l.digest = p.long_text;

-- Before SQLite 3.44, only a window can tell group_concat the order.
CREATE VIEW whole_task AS
SELECT t.id, t.run, t.position, t.idx, t.key, t.cluster, t.answer,
       CASE WHEN t.fields = '' THEN (
           SELECT group_concat(p.body, '') OVER (
               ORDER BY p.position ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
           FROM whole_piece p WHERE p.task = t.id AND p.part = 'fields' LIMIT 1)
       ELSE t.fields END AS fields,
       CASE WHEN t.prompt = '' THEN coalesce((
           SELECT group_concat(p.body, '') OVER (
               ORDER BY p.position ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
           FROM whole_piece p WHERE p.task = t.id AND p.part = 'prompt' LIMIT 1), '')
       ELSE t.prompt END AS prompt,
       CASE WHEN t.messages = '' THEN (
           SELECT group_concat(p.body, '') OVER (
               ORDER BY p.position ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
           FROM whole_piece p WHERE p.task = t.id AND p.part = 'messages' LIMIT 1)
       ELSE t.messages END AS messages,
       CASE WHEN t.data = '' THEN (
           SELECT group_concat(p.body, '') OVER (
               ORDER BY p.position ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
           FROM whole_piece p WHERE p.task = t.id AND p.part = 'data' LIMIT 1)
       ELSE t.data END AS data
FROM task t;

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
JOIN whole_message m ON m.id = n.message;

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

CREATE VIEW suite_runs AS
SELECT c.suite, c.taskset, c.model, r.name AS run
FROM suite_cell c
JOIN run r ON r.id = c.run;

CREATE VIEW labels AS
SELECT r.name AS run, l.episode AS episode_id, t.key AS task_key, l.name, l.value, l.note, l.author,
       l.sampled, l.created_at, l.verdict,
       CASE WHEN EXISTS (SELECT 1 FROM label later
                         WHERE later.run = l.run AND later.episode = l.episode
                           AND later.name = l.name AND later.created_at > l.created_at)
            THEN 0 ELSE 1 END AS latest
FROM run r
JOIN label l ON l.run = r.id
JOIN attempt a ON a.uid = l.episode
JOIN task t ON t.id = a.task AND t.run = r.id
WHERE r.scoring IS NOT NULL;

CREATE VIEW corrections AS
SELECT taskset, task_key, answer, excluded, reason, author, created_at FROM correction;
