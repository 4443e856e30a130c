-- One row. Every change to the registry locks it, which puts changes in one order.
CREATE TABLE registry (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL DEFAULT 0,
    -- Where IDEs reach their sidecar, for the registry API.
    sidecar_url text,
    -- Every private key, encrypted under the wrapping key.
    keyring bytea,
    -- Changes whenever the keys do, which tells a replica to read them again.
    keyring_id text NOT NULL DEFAULT ''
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

CREATE TABLE publishers (
    name text PRIMARY KEY,
    spec jsonb NOT NULL,
    version bigint NOT NULL DEFAULT 1,
    attested jsonb,
    revoked jsonb
);

CREATE TABLE servers (
    name text PRIMARY KEY,
    publisher text NOT NULL REFERENCES publishers,
    spec jsonb NOT NULL,
    -- The pinned parts of the spec, as they were when approved.
    approved_entry jsonb,
    approved_by text,
    approved_at timestamptz,
    version bigint NOT NULL DEFAULT 1,
    updated_at timestamptz NOT NULL DEFAULT now(),
    -- Everyone who had a hand in what was last put up for approval.
    submitted_by text[] NOT NULL DEFAULT '{}',
    -- The intake report that it was approved on, as JSON.
    report text,
    probes jsonb,
    -- The checks that its approval was excused from, each with the time at which that ends.
    excuses jsonb NOT NULL DEFAULT '{}',
    -- Its Kubernetes object has been deleted, and nothing has applied it since.
    is_deleted boolean NOT NULL DEFAULT false
);

CREATE FUNCTION lapses(excuses jsonb) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN (SELECT min(value::timestamptz) FROM jsonb_each_text(excuses));

CREATE TABLE profiles (
    name text PRIMARY KEY,
    spec jsonb NOT NULL,
    egress_reset_at timestamptz,
    egress_reset_by text,
    version bigint NOT NULL DEFAULT 1
);

CREATE VIEW resources AS
SELECT '1' AS place, 'Publisher' AS kind, name, spec, version, true AS is_in_force FROM publishers
UNION ALL SELECT '2', 'McpServer', name, spec, version, approved_entry IS NOT NULL FROM servers
UNION ALL SELECT '3', 'Profile', name, spec, version, true FROM profiles;

-- Definitions are text, not jsonb, which would respell numbers and cannot hold \u0000.
CREATE TABLE pins (
    server text NOT NULL REFERENCES servers,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint text NOT NULL,
    definition text NOT NULL,
    access text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamptz NOT NULL DEFAULT now(),
    -- What the screen made of it when it was pinned.
    verdict text NOT NULL,
    findings text NOT NULL,
    override_by text,
    override_reason text,
    PRIMARY KEY (server, fingerprint)
);

-- Of a held definition or, where the kind is `server` or `profile`, of a proposed spec.
CREATE TABLE reviews (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    server text REFERENCES servers,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint text NOT NULL,
    definition text NOT NULL,
    -- The pinned definition that it differs from, if there was one.
    previous text,
    state text NOT NULL DEFAULT 'open',
    reported_by text[] NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    decided_by text,
    decided_at timestamptz,
    reason text,
    proposed_by text,
    loosened text[] NOT NULL DEFAULT '{}',
    -- The rows of `pins` that its approval replaced, for rolling it back. A migration of `pins` must migrate these too.
    replaced json
);
CREATE UNIQUE INDEX reviews_standing ON reviews (server, fingerprint) WHERE state IN ('open', 'rejected');
CREATE UNIQUE INDEX reviews_proposed ON reviews (kind, name) WHERE state = 'open' AND proposed_by IS NOT NULL;
CREATE INDEX reviews_open ON reviews (id) WHERE state = 'open';
CREATE INDEX reviews_by_server ON reviews (server, id);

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

-- The resources that Kubernetes holds, each as it was last applied.
CREATE TABLE managed (
    kind text NOT NULL,
    name text NOT NULL,
    -- The uid of its CustomResourceDefinition. In another cluster, a missing object has not been deleted.
    origin text NOT NULL,
    digest text NOT NULL,
    review bigint REFERENCES reviews,
    PRIMARY KEY (kind, name)
);
