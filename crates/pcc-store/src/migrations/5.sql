-- The check that each session was given, and what it last said of the session's work.
CREATE TABLE own_checks (
    session TEXT PRIMARY KEY,
    record  TEXT NOT NULL
) STRICT;

-- What a command made of a tree.
CREATE TABLE verdicts (
    tree        TEXT NOT NULL,
    command     TEXT NOT NULL,
    -- A digest of the sandbox's provider, image, template, limits, hosts and the names of its secrets.
    environment TEXT NOT NULL,
    at_ms       INTEGER NOT NULL,
    -- The check as `--json` shows it.
    report      TEXT NOT NULL,
    UNIQUE (tree, command, environment)
) STRICT;

-- Until this version, a session's check was known only from the last of its runs that had been checked. A run's
-- secrets include its agent's credential, which no check gets.
INSERT INTO own_checks (session, record)
SELECT session, json_object(
    'recorded_at', report ->> '$.started_at',
    'verdict', report -> '$.check',
    'from_task', json_object(
        'commands', json_array(report ->> '$.check.command'),
        'sandbox', json_object(
            'template', report ->> '$.template',
            'grants', json_object('secrets', json((
                SELECT json_group_array(value) FROM json_each(report, '$.secrets')
                WHERE value NOT IN ('CLAUDE_CODE_OAUTH_TOKEN', 'ANTHROPIC_API_KEY', 'OPENAI_API_KEY', 'GEMINI_API_KEY')
            )))
        )
    )
)
FROM runs
WHERE rowid IN (SELECT max(rowid) FROM runs WHERE json_type(report, '$.check') = 'object' GROUP BY session);
