-- Each server's part of every policy that names it.
CREATE TABLE parts (
    server text PRIMARY KEY REFERENCES servers,
    digest text NOT NULL UNIQUE,
    part text NOT NULL,
    sensitive boolean NOT NULL,
    untrusted boolean NOT NULL,
    -- What other resources' checks need of it, so that an apply does not read every spec.
    brief json NOT NULL,
    weight jsonb NOT NULL,
    -- So that a list can be narrowed without reading every spec.
    standing text NOT NULL,
    entry_fingerprint text NOT NULL
);

-- Each profile's newest signed policy.
CREATE TABLE policies (
    profile text PRIMARY KEY REFERENCES profiles,
    number bigint NOT NULL,
    -- Of the policy without its number, to tell whether a change altered it.
    digest text NOT NULL,
    statement text NOT NULL,
    signature bytea NOT NULL,
    lease_seconds integer NOT NULL,
    servers text[] NOT NULL,
    disconnects text[] NOT NULL,
    footprint jsonb NOT NULL
);
-- It is mostly hashes, which do not compress.
ALTER TABLE policies ALTER statement SET STORAGE EXTERNAL;

-- No foreign key: after a restore, a sidecar can present one for a server that the backup never knew.
CREATE TABLE disconnects (
    id text PRIMARY KEY,
    -- Set only if the whole server is off.
    server text,
    -- This and `reconnect` are signed when they are sent, with the key of the moment.
    statement jsonb NOT NULL,
    reconnect jsonb,
    is_drill boolean NOT NULL DEFAULT false
);
CREATE INDEX disconnects_standing ON disconnects (server) WHERE reconnect IS NULL;
CREATE INDEX disconnects_by_server ON disconnects (server);

-- A replica that finds its beat lower than it left it knows that the database has been restored.
CREATE TABLE replicas (
    id text PRIMARY KEY,
    beat bigint NOT NULL DEFAULT 0,
    seen_at timestamptz NOT NULL DEFAULT now()
);

-- The end of the last lease that a replica has signed for a profile. It is written before the lease is sent, and
-- stands for every sidecar of the profile that is connected there.
CREATE TABLE rounds (
    replica text NOT NULL REFERENCES replicas ON DELETE CASCADE,
    profile text NOT NULL,
    lease_until timestamptz NOT NULL,
    PRIMARY KEY (replica, profile)
);

-- A sidecar's certificate names it and its profile, so a row lost in a restore comes back when it connects.
-- Every row is rewritten on each change of policy, so each page keeps room for that.
CREATE TABLE sidecars (
    id text PRIMARY KEY,
    profile text NOT NULL,
    hostname text NOT NULL,
    version text,
    -- Tells its open stream from an older one that has not yet been seen to close.
    stream text,
    seen_at timestamptz,
    policy_number bigint NOT NULL DEFAULT 0,
    refusal text,
    -- Written before a lease is sent, so it is never earlier than the sidecar's own.
    lease_until timestamptz,
    replica text,
    -- The serial number of the anchors that it holds.
    anchors bigint NOT NULL DEFAULT 0,
    -- The processes that last acknowledged as it. If the earlier one does so again, the later is a copy: that is shut
    -- out, and counts as holding its policy until its lease ends.
    run text,
    earlier_run text,
    copy_run text,
    copy_policy bigint,
    copy_until timestamptz,
    revoked_at timestamptz
) WITH (fillfactor = 40);
CREATE INDEX sidecars_revoked ON sidecars (revoked_at) WHERE revoked_at IS NOT NULL;

-- A stream whose sidecar has opened another is no longer accounted for, so its replica must end it.
CREATE TABLE replaced_streams (
    replica text NOT NULL,
    stream text NOT NULL,
    PRIMARY KEY (replica, stream)
);
CREATE FUNCTION note_replaced_stream() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO replaced_streams VALUES (OLD.replica, OLD.stream) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER replaced AFTER UPDATE ON sidecars FOR EACH ROW WHEN (OLD.stream <> NEW.stream)
    EXECUTE FUNCTION note_replaced_stream();

CREATE VIEW fleet AS
SELECT s.id, s.profile, s.hostname, s.version, s.refusal, s.anchors, s.revoked_at,
       CASE WHEN copy_until > now() THEN least(copy_policy, policy_number) ELSE policy_number END AS policy_number,
       CASE WHEN copy_until > now() THEN copy_until END AS copy_until,
       greatest(s.seen_at, c.seen_at) AS seen_at,
       greatest(s.lease_until, r.lease_until, copy_until) AS lease_until,
       p.number AS newest_policy,
       coalesce(c.seen_at > now() - interval '15 seconds', false) AS connected,
       coalesce(greatest(s.lease_until, r.lease_until, copy_until) > now(), false) AS leased
FROM sidecars s
    LEFT JOIN policies p USING (profile)
    LEFT JOIN replicas c ON c.id = s.replica
    LEFT JOIN rounds r ON (r.replica, r.profile) = (s.replica, s.profile);

CREATE TABLE server_health (
    server text NOT NULL REFERENCES servers,
    sidecar text NOT NULL REFERENCES sidecars ON DELETE CASCADE,
    entry_fingerprint text NOT NULL,
    fault text,
    warning text,
    PRIMARY KEY (server, sidecar)
);
CREATE INDEX server_health_by_sidecar ON server_health (sidecar);
CREATE INDEX server_faults ON server_health (server, sidecar) WHERE fault IS NOT NULL OR warning IS NOT NULL;

-- The reports of connected sidecars whose profiles have the server.
CREATE VIEW live_health AS
SELECT * FROM server_health h
WHERE (SELECT connected AND h.server = ANY (servers) FROM fleet JOIN policies USING (profile) WHERE id = sidecar);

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
CREATE INDEX approvals_by_time ON approvals (opened_at, id);

CREATE VIEW approval_states AS
SELECT *, CASE
    WHEN reported = 'used' THEN 'used'
    WHEN NOT granted THEN 'denied'
    WHEN reported = 'void' OR expires_at < now() THEN 'void'
    WHEN granted THEN 'granted'
    ELSE 'pending' END AS state,
    reported <> 'pending' AS delivered
FROM approvals;

CREATE TABLE drills (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    drill jsonb NOT NULL
);
