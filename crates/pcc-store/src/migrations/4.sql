-- Merges that git-pcc made, or that a pull request reported, so that none has to be found by replaying it.
CREATE TABLE landings (
    -- The branch's commit that was merged.
    tip    TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (tip, record)
) STRICT;

-- Each branch's pull request, as it was last seen.
CREATE TABLE pull_requests (
    branch TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
