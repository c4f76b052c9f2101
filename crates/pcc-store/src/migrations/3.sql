-- `worktree` is git's id for a worktree, and is empty for the main checkout. Times are in milliseconds.

CREATE TABLE claims (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    worktree     TEXT NOT NULL,
    path         TEXT NOT NULL,
    -- Empty for a claim on no symbol.
    symbol       TEXT NOT NULL,
    form         TEXT NOT NULL,
    -- The file or folder that holds all of it, by which an edit finds it.
    anchor       TEXT NOT NULL,
    mode         TEXT NOT NULL,
    -- The one that it was taken on, whose merge ends it wherever the worktree has gone since.
    branch       TEXT,
    reason       TEXT,
    is_automatic INTEGER NOT NULL,
    -- Whether it lapses when its session has no agent.
    is_agents    INTEGER NOT NULL,
    at_ms        INTEGER NOT NULL,
    expires_ms   INTEGER NOT NULL,
    UNIQUE (worktree, path, symbol)
) STRICT;

CREATE INDEX claims_by_anchor ON claims (anchor);

CREATE TABLE news (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    worktree TEXT NOT NULL,
    -- What it is about, so that nothing is told twice.
    key      TEXT NOT NULL,
    kind     TEXT NOT NULL,
    sender   TEXT,
    text     TEXT NOT NULL,
    at_ms    INTEGER NOT NULL,
    is_told  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (worktree, key)
) STRICT;

CREATE TABLE merges (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    branch TEXT NOT NULL,
    -- The last commit that was made on the branch.
    work   TEXT NOT NULL,
    -- As `--json` shows it, but for its id.
    report TEXT NOT NULL,
    UNIQUE (branch, work)
) STRICT;

-- Branches as they were last seen, so that one can be judged after it has been deleted.
CREATE TABLE watched (
    branch TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE subscriptions (
    worktree TEXT NOT NULL,
    branch   TEXT NOT NULL,
    at_ms    INTEGER NOT NULL,
    PRIMARY KEY (worktree, branch)
) STRICT;
