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

-- What was reported before a disconnect or a change of entry says nothing about now.
CREATE VIEW live_health AS
SELECT h.server, sidecar, fault, warning FROM server_health h JOIN parts USING (server, entry_fingerprint)
WHERE NOT EXISTS (SELECT FROM disconnects d WHERE d.server = h.server AND reconnect IS NULL)
    AND (SELECT connected AND h.server = ANY (servers) FROM fleet JOIN policies USING (profile) WHERE id = sidecar);
