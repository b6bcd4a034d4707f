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

DROP VIEW messages;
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

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('long_text', 'sqlite_autoindex_long_text_1', '20000 1'),
    ('piece', 'piece', '80000 4 2 1');

