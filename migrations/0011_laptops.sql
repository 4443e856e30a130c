-- A token that `picket join` was given is for one person and one machine.
ALTER TABLE join_tokens
    ADD owner jsonb,
    -- Names the sign-in that it was given for, which can thus be used only once.
    ADD sign_in text UNIQUE,
    ADD sidecar text,
    -- One for device management is traded for such a token, and enrols nothing itself.
    ADD for_laptops boolean NOT NULL DEFAULT false;

-- A joined machine's certificate names its owner too, so these also come back after a restore.
ALTER TABLE sidecars
    ADD person text,
    ADD signed_in_at timestamptz,
    ADD has_left boolean NOT NULL DEFAULT false;
CREATE INDEX sidecars_by_person ON sidecars (person) WHERE person IS NOT NULL;

ALTER TABLE policies
    ADD offline_seconds integer NOT NULL DEFAULT 0,
    -- A machine whose policy is from before the allowance was last shortened may hold the longest that there has been.
    ADD longest_offline_seconds integer NOT NULL DEFAULT 0,
    ADD offline_shortened_in bigint NOT NULL DEFAULT 0;

-- `lease_until` includes a joined machine's offline allowance, and `remote_until` does not.
CREATE OR REPLACE VIEW fleet AS
SELECT s.id, s.profile, s.hostname, s.version, s.refusal, s.anchors, s.revoked_at,
       CASE WHEN copy_until > (SELECT now()) THEN least(copy_policy, policy_number) ELSE policy_number END AS policy_number,
       CASE WHEN copy_until > (SELECT now()) THEN copy_until END AS copy_until,
       greatest(s.seen_at, c.seen_at) AS seen_at,
       l.remote_until + l.allowance AS lease_until,
       p.number AS newest_policy,
       coalesce(c.seen_at > (SELECT now() - interval '15 seconds'), false) AS connected,
       coalesce(l.remote_until + l.allowance > (SELECT now()), false) AS leased,
       s.enforces_flow,
       l.remote_until,
       s.person,
       s.signed_in_at,
       s.has_left
FROM sidecars s
    LEFT JOIN policies p USING (profile)
    LEFT JOIN replicas c ON c.id = s.replica
    LEFT JOIN rounds r ON (r.replica, r.profile) = (s.replica, s.profile)
    CROSS JOIN LATERAL (
        SELECT greatest(s.lease_until, r.lease_until, copy_until) AS remote_until,
               interval '1 second' * CASE
                   WHEN s.person IS NULL OR p.number IS NULL THEN 0
                   WHEN s.policy_number < p.offline_shortened_in THEN p.longest_offline_seconds
                   ELSE p.offline_seconds END AS allowance
    ) l;

-- What a joined machine's clients are set to reach without Picket, as it last reported.
CREATE TABLE direct_servers (
    sidecar text PRIMARY KEY REFERENCES sidecars ON DELETE CASCADE,
    servers jsonb NOT NULL,
    reported_at timestamptz NOT NULL
);
