-- A browser's sign-in. It is worth only what the operator's token still is.
CREATE TABLE sessions (
    digest text PRIMARY KEY,
    token_digest text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- So that a list can be narrowed without reading every spec. Each start fills them in.
ALTER TABLE parts ADD standing text NOT NULL DEFAULT '', ADD entry_fingerprint text NOT NULL DEFAULT '';

CREATE INDEX server_faults ON server_health (server, sidecar) WHERE fault IS NOT NULL OR warning IS NOT NULL;
CREATE INDEX reviews_open ON reviews (id) WHERE status = 'open';
CREATE INDEX reviews_by_server ON reviews (server, id);
CREATE INDEX approvals_by_time ON approvals (opened_at, id);

-- The reports of connected sidecars whose profiles have the server.
CREATE VIEW live_health AS
SELECT * FROM server_health h
WHERE (SELECT connected AND h.server = ANY (servers) FROM fleet JOIN policies USING (profile) WHERE id = sidecar);
