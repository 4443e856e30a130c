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

-- A key proves only the domain that the publisher names now, and a revoked publisher has no proof.
CREATE VIEW publisher_proofs AS
SELECT name, CASE WHEN revoked IS NULL THEN coalesce(
    (SELECT min(proof) FROM publisher_keys k WHERE k.publisher = name AND state = 'active' AND domain = spec ->> 'domain'),
    CASE WHEN attested IS NOT NULL THEN 'attested' END) END AS proof
FROM publishers;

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

-- Readings that reviewers have asked of a reader.
CREATE TABLE readings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    server text NOT NULL REFERENCES servers,
    spec_digest text NOT NULL,
    asked_by text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    claimed_at timestamptz,
    -- JSON text.
    answer text
);
