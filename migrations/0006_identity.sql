ALTER TABLE audit_records
    -- The caller's user, agent, tenant, groups and scopes.
    ADD identity jsonb,
    -- The one of those scopes that allowed the call.
    ADD scope text;

-- The other names that an identity provider gave a person who signed in, by which they may also be a caller.
ALTER TABLE operator_tokens ADD aliases text[] NOT NULL DEFAULT '{}';

CREATE INDEX disconnects_by_server ON disconnects (server);
