-- Calls, counted once each by their last decision. An empty server or defence stands for none.
CREATE TABLE audit_totals (
    -- The length of the slice of time that starts at `start`.
    seconds integer NOT NULL,
    start timestamptz NOT NULL,
    server text NOT NULL,
    defence text NOT NULL,
    calls bigint NOT NULL,
    PRIMARY KEY (seconds, start, server, defence)
);

-- Every caller in the trail, so that one can be found by part of its name.
CREATE TABLE audit_callers (
    caller text PRIMARY KEY,
    last_at timestamptz NOT NULL
);

-- The last record of each chain that those two tables cover.
CREATE TABLE audit_counted (
    chain bigint PRIMARY KEY,
    seq bigint NOT NULL,
    at timestamptz NOT NULL
);

-- The console's forms that have been sent, so that each is acted on once.
CREATE TABLE submissions (
    id text PRIMARY KEY,
    session text NOT NULL,
    -- What came of it, encrypted. Null while it is being handled.
    outcome text,
    is_shown boolean NOT NULL DEFAULT false,
    at timestamptz NOT NULL DEFAULT now()
);

-- Each operator can have a proposal of their own for a profile.
DROP INDEX reviews_proposed;
CREATE UNIQUE INDEX reviews_proposed ON reviews (kind, name, (CASE WHEN kind = 'profile' THEN proposed_by ELSE '' END))
    WHERE state = 'open' AND proposed_by IS NOT NULL;

ALTER TABLE reviews ADD proposal_reason text;
UPDATE reviews SET proposal_reason = reason WHERE proposed_by IS NOT NULL AND decided_by IS NULL;

-- The definition that a review's would replace.
CREATE FUNCTION pinned_namesake(r reviews) RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT definition FROM pins p
    WHERE (p.server, p.kind, p.name) = (r.server, r.kind, r.name)
    ORDER BY approved_at DESC
    LIMIT 1);

-- Tools that agents have lost: a change was rejected, and the server still offers it.
CREATE VIEW lost_tools AS
SELECT server, name FROM reviews r
WHERE state = 'rejected' AND kind = 'tool' AND held_by <> '{}' AND pinned_namesake(r) IS NOT NULL;

-- Each profile's policy number once the disconnect was made. A sidecar with an older policy lacks it.
ALTER TABLE disconnects ADD policies jsonb;
CREATE INDEX disconnects_unnumbered ON disconnects (id) WHERE policies IS NULL AND reconnect IS NULL;

-- The policy that has a disconnect with these numbers. Without them, only the newest is sure to.
CREATE FUNCTION needed_policy(policies jsonb, profile text, newest bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN policies IS NULL THEN newest ELSE least(newest, coalesce((policies ->> profile)::bigint, 0)) END;
