-- A profile's next spec, which only some of its sidecars have.
CREATE TABLE canaries (
    profile text PRIMARY KEY REFERENCES profiles ON DELETE CASCADE,
    spec jsonb NOT NULL,
    audience text NOT NULL,
    started_by text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now()
);

-- The canary's policy has the number of the other, and shares its row and so its lock.
ALTER TABLE policies ADD canary_audience text, ADD canary_statement text, ADD canary_signature bytea;

-- The audience that the approval of a proposal starts a canary for.
ALTER TABLE reviews ADD canary text;

ALTER TABLE sidecars ADD groups text[] NOT NULL DEFAULT '{}';
