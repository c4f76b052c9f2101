-- `day` is a local date, such as 2026-03-31. Amounts are in US dollars.

CREATE TABLE spending (
    run     TEXT NOT NULL,
    batch   TEXT NOT NULL,
    day     TEXT NOT NULL,
    model   REAL NOT NULL,
    sandbox REAL NOT NULL,
    PRIMARY KEY (run, day)
) STRICT;

CREATE INDEX spending_by_day ON spending (day);
CREATE INDEX spending_by_batch ON spending (batch);

-- The most that each response under way may cost.
CREATE TABLE holds (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL
) STRICT;
