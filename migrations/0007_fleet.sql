-- Keys that were stored in the clear are not carried over, so every sidecar enrols again.
ALTER TABLE registry DROP ca_certificate, DROP ca_key, DROP signing_seed,
    -- Every private key, encrypted under --key-file.
    ADD keyring bytea,
    -- Changes whenever the keys do, which tells a replica to read them again.
    ADD keyring_id text NOT NULL DEFAULT '';
UPDATE policies SET digest = '';
TRUNCATE sidecars, server_health;

-- They are signed when they are sent, with the key of the moment. `server` is set only if the whole server is off.
ALTER TABLE disconnects RENAME signed TO statement;
ALTER TABLE disconnects ALTER server DROP NOT NULL, ADD is_drill boolean NOT NULL DEFAULT false;
UPDATE disconnects SET reconnect = (reconnect ->> 'statement')::jsonb,
    statement = (statement ->> 'statement')::jsonb - 'server'
        || jsonb_build_object('target', jsonb_build_object('kind', 'server', 'server', server));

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

-- Every row is rewritten on each change of policy, so each page keeps room for that.
ALTER TABLE sidecars SET (fillfactor = 40),
    ADD replica text,
    -- The serial number of the anchors that it holds.
    ADD anchors bigint NOT NULL DEFAULT 0,
    -- The processes that last acknowledged as it. If the earlier one does so again, the later is a copy: that is shut
    -- out, and counts as holding its policy until its lease ends.
    ADD run text,
    ADD earlier_run text,
    ADD copy_run text,
    ADD copy_policy bigint,
    ADD copy_until timestamptz,
    ADD revoked_at timestamptz;
CREATE INDEX sidecars_revoked ON sidecars (revoked_at) WHERE revoked_at IS NOT NULL;
ALTER TABLE server_health DROP CONSTRAINT server_health_sidecar_fkey,
    ADD FOREIGN KEY (sidecar) REFERENCES sidecars ON DELETE CASCADE;
CREATE INDEX server_health_by_sidecar ON server_health (sidecar);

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

DROP VIEW fleet;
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

CREATE TABLE drills (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    drill jsonb NOT NULL
);
