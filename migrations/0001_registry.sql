-- One row. Every change to the registry locks it, which puts changes in one order.
CREATE TABLE registry (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL DEFAULT 0,
    ca_certificate text NOT NULL,
    ca_key text NOT NULL,
    signing_seed bytea NOT NULL
);

CREATE TABLE operators (
    name text PRIMARY KEY,
    token_digest text NOT NULL UNIQUE
);

CREATE TABLE publishers (
    name text PRIMARY KEY,
    spec jsonb NOT NULL
);

CREATE TABLE servers (
    name text PRIMARY KEY,
    publisher text NOT NULL REFERENCES publishers,
    spec jsonb NOT NULL,
    -- The pinned parts of the spec, as they were when approved.
    approved_entry jsonb,
    approved_by text,
    approved_at timestamptz
);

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
    PRIMARY KEY (server, fingerprint)
);

CREATE TABLE reviews (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    server text NOT NULL REFERENCES servers,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint text NOT NULL,
    definition text NOT NULL,
    -- The pinned definition that it differs from, if there was one.
    previous text,
    status text NOT NULL DEFAULT 'open',
    reported_by text[] NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    decided_by text,
    decided_at timestamptz,
    reason text
);
CREATE UNIQUE INDEX reviews_standing ON reviews (server, fingerprint) WHERE status IN ('open', 'rejected');

CREATE TABLE profiles (
    name text PRIMARY KEY,
    spec jsonb NOT NULL,
    egress_reset_at timestamptz,
    egress_reset_by text
);

CREATE TABLE callers (
    profile text NOT NULL REFERENCES profiles,
    name text NOT NULL,
    token_digest text NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (profile, name)
);

-- No foreign key: after a restore, a sidecar can present one for a server that the backup never knew.
CREATE TABLE disconnects (
    id text PRIMARY KEY,
    server text NOT NULL,
    signed jsonb NOT NULL,
    reconnect jsonb
);
CREATE INDEX disconnects_standing ON disconnects (server) WHERE reconnect IS NULL;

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
    disconnects text[] NOT NULL
);
