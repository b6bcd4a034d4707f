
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

INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES ('label', 'label', '2000 100 1 1 1');
ANALYZE sqlite_schema;
