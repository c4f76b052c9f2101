CREATE TABLE sessions (
    name       TEXT PRIMARY KEY,
    branch     TEXT NOT NULL,
    worktree   BLOB NOT NULL,
    -- The full name of the branch that the work is meant for.
    target     TEXT,
    -- The commit that the session began at.
    base       TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;

CREATE TABLE runs (
    id         TEXT PRIMARY KEY,
    session    TEXT NOT NULL,
    started_ms INTEGER NOT NULL,
    -- The run as `--json` shows it.
    report     TEXT NOT NULL
) STRICT;

CREATE INDEX runs_by_session ON runs (session, started_ms);
