CREATE TABLE conflicts (
    -- Git's id for the worktree; empty for the main checkout.
    worktree    TEXT NOT NULL,
    -- Tells a hunk from the others of its stop.
    fingerprint TEXT NOT NULL,
    -- As `conflicts --history --json` shows it, but for its ending.
    report      TEXT NOT NULL,
    ending      TEXT NOT NULL,
    strategy    TEXT,
    -- Its number in `git pcc log`.
    operation   INTEGER
) STRICT;

CREATE UNIQUE INDEX open_conflicts ON conflicts (worktree, fingerprint) WHERE ending = 'open';
