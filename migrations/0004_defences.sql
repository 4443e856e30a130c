ALTER TABLE pins
    -- What the screen made of it when it was pinned.
    ADD verdict text NOT NULL DEFAULT 'pass',
    ADD findings text NOT NULL DEFAULT '[]',
    ADD override_by text,
    ADD override_reason text;

ALTER TABLE callers ADD tenant text, ADD groups text[] NOT NULL DEFAULT '{}';

ALTER TABLE policies ADD footprint jsonb NOT NULL DEFAULT '{"servers": 0, "tools": 0, "tokens": 0}';

-- The defences in shadow that would have acted on the call; null unless the record is such an outcome.
ALTER TABLE audit_records ADD shadowed text[];
CREATE INDEX audit_shadowed ON audit_records (call_id) WHERE shadowed IS NOT NULL;

CREATE TABLE approvals (
    id text PRIMARY KEY,
    sidecar text NOT NULL,
    profile text NOT NULL,
    caller text NOT NULL,
    server text NOT NULL,
    tool text NOT NULL,
    reason text NOT NULL,
    -- Literal, secrets and all, so they are erased once nobody has to decide on them.
    arguments text,
    -- Its state as its sidecar last told it.
    reported text NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    granted boolean,
    decided_by text,
    decided_at timestamptz,
    -- When the webhook is next to be tried; null once it has been told.
    announce_at timestamptz DEFAULT now()
);
CREATE INDEX approvals_open ON approvals (sidecar) WHERE reported IN ('pending', 'granted', 'denied');

CREATE VIEW approval_states AS
SELECT *, CASE
    WHEN reported = 'used' THEN 'used'
    WHEN NOT granted THEN 'denied'
    WHEN reported = 'void' OR expires_at < now() THEN 'void'
    WHEN granted THEN 'granted'
    ELSE 'pending' END AS state,
    reported <> 'pending' AS delivered
FROM approvals;
