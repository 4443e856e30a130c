-- People's requests for a server in a profile. The server need not be in the registry.
CREATE TABLE requests (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    server text NOT NULL,
    profile text NOT NULL REFERENCES profiles ON DELETE CASCADE,
    source text,
    requested_by text NOT NULL,
    reason text NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT now(),
    team text,
    state text NOT NULL DEFAULT 'open',
    decided_by text,
    decided_at timestamptz,
    answer text,
    -- Its answer has yet to be shown on one of the person's machines.
    is_untold boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX requests_open ON requests (profile, server, requested_by) WHERE state = 'open';
CREATE INDEX requests_by_person ON requests (requested_by, id);
CREATE INDEX requests_untold ON requests (requested_by) WHERE is_untold;
