CREATE TABLE operator_tokens (
    id text PRIMARY KEY,
    operator text NOT NULL,
    roles text[] NOT NULL,
    token_digest text NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Null only for the token that the control plane was started with.
    expires_at timestamptz,
    revoked_at timestamptz,
    -- The other names that an identity provider gave a person who signed in, by which they may also be a caller.
    aliases text[] NOT NULL DEFAULT '{}'
);

-- A browser's sign-in. It is worth only what the operator's token still is.
CREATE TABLE sessions (
    digest text PRIMARY KEY,
    token_digest text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE callers (
    profile text NOT NULL REFERENCES profiles,
    name text NOT NULL,
    token_digest text NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    tenant text,
    groups text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (profile, name)
);

CREATE TABLE join_tokens (
    token_digest text PRIMARY KEY,
    profile text NOT NULL REFERENCES profiles,
    expires_at timestamptz NOT NULL
);
