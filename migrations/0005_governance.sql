-- Where IDEs reach their sidecar, for the registry API.
ALTER TABLE registry ADD sidecar_url text;

-- Its one row is written again at every start.
DROP TABLE operators;
CREATE TABLE operator_tokens (
    id text PRIMARY KEY,
    operator text NOT NULL,
    roles text[] NOT NULL,
    token_digest text NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Null only for the token that the control plane was started with.
    expires_at timestamptz,
    revoked_at timestamptz
);

CREATE TABLE changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    operator text NOT NULL,
    action text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    reason text,
    -- JSON text.
    before text,
    after text
);
CREATE INDEX changes_by_name ON changes (name, id);

CREATE FUNCTION refuse_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON changes
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_rewrite();

ALTER TABLE profiles ADD version bigint NOT NULL DEFAULT 1;
ALTER TABLE publishers ADD version bigint NOT NULL DEFAULT 1, ADD attested jsonb, ADD revoked jsonb;
ALTER TABLE servers
    ADD version bigint NOT NULL DEFAULT 1,
    ADD updated_at timestamptz NOT NULL DEFAULT now(),
    -- Everyone who had a hand in what was last put up for approval.
    ADD submitted_by text[] NOT NULL DEFAULT '{}',
    -- The intake report that it was approved on, as JSON.
    ADD report text,
    ADD probes jsonb,
    -- The checks that its approval was excused from, each with the time at which that ends.
    ADD excuses jsonb NOT NULL DEFAULT '{}';

CREATE TABLE publisher_keys (
    publisher text NOT NULL REFERENCES publishers,
    id text NOT NULL,
    domain text NOT NULL,
    record text NOT NULL,
    proof text NOT NULL,
    state text NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (publisher, id)
);

CREATE TABLE challenges (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    publisher text NOT NULL REFERENCES publishers,
    statement text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- `release` is the hash of what a server runs and who publishes it. Evidence counts only for its own release.
CREATE TABLE signatures (
    server text NOT NULL REFERENCES servers,
    release text NOT NULL,
    key text NOT NULL,
    -- The entry of the log that holds the statement and its signature.
    change bigint NOT NULL,
    signed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (server, release)
);

CREATE TABLE scans (
    server text NOT NULL REFERENCES servers,
    release text NOT NULL,
    scan jsonb NOT NULL,
    attached_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (server, release)
);

CREATE TABLE exceptions (
    server text NOT NULL REFERENCES servers,
    release text NOT NULL,
    "check" text NOT NULL,
    reason text NOT NULL,
    granted_by text NOT NULL,
    granted_at timestamptz NOT NULL DEFAULT now(),
    until timestamptz NOT NULL,
    PRIMARY KEY (server, release, "check")
);

-- What each operator was last shown of a server that they have not yet approved.
CREATE TABLE sightings (
    server text NOT NULL REFERENCES servers,
    operator text NOT NULL,
    seen text NOT NULL,
    PRIMARY KEY (server, operator)
);

-- A review is now also of a proposed spec, whose kind is `server` or `profile`.
ALTER TABLE reviews
    ALTER server DROP NOT NULL,
    ADD proposed_by text,
    ADD loosened text[] NOT NULL DEFAULT '{}',
    -- The rows of `pins` that its approval replaced, for rolling it back.
    ADD replaced json;
CREATE UNIQUE INDEX reviews_proposed ON reviews (kind, name) WHERE status = 'open' AND proposed_by IS NOT NULL;

-- Each server's part of every policy that names it.
CREATE TABLE parts (
    server text PRIMARY KEY REFERENCES servers,
    digest text NOT NULL UNIQUE,
    part text NOT NULL,
    sensitive boolean NOT NULL,
    untrusted boolean NOT NULL,
    -- What other resources' checks need of it, so that an apply does not read every spec.
    brief json NOT NULL,
    weight jsonb NOT NULL
);
-- It is mostly hashes, which do not compress.
ALTER TABLE policies ALTER statement SET STORAGE EXTERNAL;

-- For the webhook. A row that has been sent is kept, so that its key is not announced twice.
CREATE TABLE announcements (
    key text PRIMARY KEY,
    -- Set if it is planned from a server's windows or exceptions, and so can be called off.
    server text,
    body jsonb NOT NULL,
    due_at timestamptz NOT NULL,
    -- Null once it has been sent.
    try_at timestamptz
);
CREATE INDEX announcements_unsent ON announcements (try_at) WHERE try_at IS NOT NULL;

ALTER TABLE audit_records
    ADD access text,
    -- Whether a person was shown the call and agreed to it.
    ADD approved boolean,
    -- Whether its arguments were recorded uncut.
    ADD whole boolean;

CREATE FUNCTION lapses(excuses jsonb) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN (SELECT min(value::timestamptz) FROM jsonb_each_text(excuses));

-- A key proves only the domain that the publisher names now, and a revoked publisher has no proof.
CREATE VIEW publisher_proofs AS
SELECT name, CASE WHEN revoked IS NULL THEN coalesce(
    (SELECT min(proof) FROM publisher_keys k WHERE k.publisher = name AND state = 'active' AND domain = spec ->> 'domain'),
    CASE WHEN attested IS NOT NULL THEN 'attested' END) END AS proof
FROM publishers;

CREATE VIEW resources AS
SELECT '1' AS place, 'Publisher' AS kind, name, spec, version, true AS is_in_force FROM publishers
UNION ALL SELECT '2', 'McpServer', name, spec, version, approved_entry IS NOT NULL FROM servers
UNION ALL SELECT '3', 'Profile', name, spec, version, true FROM profiles;
