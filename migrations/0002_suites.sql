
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

CREATE VIEW suite_runs AS
SELECT c.suite, c.taskset, c.model, r.name AS run
FROM suite_cell c
JOIN run r ON r.id = c.run;
