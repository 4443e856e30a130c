CREATE TABLE join_tokens (
    token_digest text PRIMARY KEY,
    profile text NOT NULL REFERENCES profiles,
    created_by text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- A sidecar's certificate names it and its profile, so a row lost in a restore comes back when it connects.
CREATE TABLE sidecars (
    id text PRIMARY KEY,
    profile text NOT NULL,
    hostname text NOT NULL,
    version text,
    enrolled_at timestamptz NOT NULL DEFAULT now(),
    -- Tells its open stream from an older one that has not yet been seen to close.
    stream text,
    seen_at timestamptz,
    policy_number bigint NOT NULL DEFAULT 0,
    refusal text,
    -- Written before a lease is sent, so it is never earlier than the sidecar's own.
    lease_until timestamptz
);

CREATE VIEW fleet AS
SELECT s.id, s.profile, s.hostname, s.version, s.policy_number, s.refusal, s.seen_at, s.lease_until,
       p.number AS newest_policy,
       -- An open stream renews its lease at least every 30 seconds.
       coalesce(s.stream IS NOT NULL AND s.seen_at > now() - interval '75 seconds', false) AS connected,
       coalesce(s.lease_until > now(), false) AS leased
FROM sidecars s LEFT JOIN policies p USING (profile);

CREATE TABLE server_health (
    server text NOT NULL REFERENCES servers,
    sidecar text NOT NULL REFERENCES sidecars,
    entry_fingerprint text NOT NULL,
    fault text,
    warning text,
    PRIMARY KEY (server, sidecar)
);
