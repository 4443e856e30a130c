-- The last stored record of each chain. Its row is locked while a batch is stored, so each record is stored once.
CREATE TABLE audit_chains (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sidecar text NOT NULL,
    profile text NOT NULL,
    chain text NOT NULL,
    seq bigint NOT NULL,
    -- The seal of the chain's last span.
    statement text,
    signature bytea,
    -- The last record that the SIEM has taken.
    forwarded bigint NOT NULL DEFAULT 0,
    UNIQUE (sidecar, chain)
);

-- The seals of its earlier spans, in order.
CREATE TABLE audit_spans (
    chain bigint NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    statement text NOT NULL,
    signature bytea NOT NULL,
    last_at timestamptz NOT NULL,
    PRIMARY KEY (chain, id)
);

-- Records that a sidecar no longer had when it was asked for them again. The seals prove this; it is here to be searched.
CREATE TABLE audit_gaps (
    chain bigint NOT NULL,
    records bigint NOT NULL,
    ends_at timestamptz NOT NULL
);

-- One row: the signed statement of what retention has removed.
CREATE TABLE audit_horizon (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    statement text NOT NULL,
    signature bytea NOT NULL
);

-- The last record that each sidecar has said that it wrote.
CREATE TABLE spools (
    sidecar text NOT NULL REFERENCES sidecars ON DELETE CASCADE,
    chain text NOT NULL,
    seq bigint NOT NULL,
    PRIMARY KEY (sidecar, chain)
);

CREATE VIEW audit_backlog AS
SELECT s.sidecar, sum(s.seq - coalesce(c.seq, 0))::bigint AS records
FROM spools s LEFT JOIN audit_chains c USING (sidecar, chain) WHERE s.seq > coalesce(c.seq, 0) GROUP BY s.sidecar;

CREATE TABLE audit_records (
    chain bigint NOT NULL,
    seq bigint NOT NULL,
    -- The record's own time, but never in the future nor before its predecessor's. So a partition is a run of each chain.
    at timestamptz NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    hash bytea NOT NULL,
    -- Byte for byte as it was hashed. The columns after it are drawn from it, for searching.
    body text NOT NULL,
    call_id text,
    -- Null unless the record is a decision.
    decision text,
    server text,
    tool text,
    caller text,
    defence text,
    access text,
    -- The scope of the caller's that allowed the call.
    scope text,
    -- Whether a person was shown the call and agreed to it.
    approved boolean,
    -- Whether its arguments were recorded uncut.
    whole boolean,
    identity jsonb,
    -- The defences in shadow that would have acted on the call; null unless the record is such an outcome.
    shadowed text[],
    -- Hashes of the words in its arguments, of its tool, and of its caller's traits.
    terms integer[]
) PARTITION BY RANGE (at);
CREATE INDEX audit_by_chain ON audit_records (chain, seq);
CREATE INDEX audit_by_call ON audit_records (call_id);
CREATE INDEX audit_by_time ON audit_records (at, seq, chain) WHERE decision IS NOT NULL;
-- Decisions too, but by a condition that only a tail has, or other searches would read the whole of this small index.
CREATE INDEX audit_by_arrival ON audit_records (stored_at) WHERE whole IS NOT NULL;
CREATE INDEX audit_by_server ON audit_records (server, at, seq, chain) WHERE decision IS NOT NULL;
CREATE INDEX audit_by_caller ON audit_records (caller, at, seq, chain) WHERE decision IS NOT NULL;
CREATE INDEX audit_by_defence ON audit_records (defence, at, seq, chain) WHERE defence IS NOT NULL;
CREATE INDEX audit_by_term ON audit_records USING gin (terms) WHERE decision IS NOT NULL;
CREATE INDEX audit_refusals ON audit_records (at, seq, chain) WHERE decision = 'refused';
CREATE INDEX audit_writes ON audit_records (caller, at) WHERE access = 'write';
CREATE INDEX audit_shadowed ON audit_records (call_id) WHERE shadowed IS NOT NULL;

CREATE FUNCTION audit_partition(week timestamptz) RETURNS text LANGUAGE sql STABLE
    RETURN 'audit_records_' || to_char(week AT TIME ZONE 'UTC', 'YYYYMMDD');

CREATE FUNCTION audit_partitions() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'audit_records'::regclass
$$;

-- ATTACH, unlike PARTITION OF, waits for no search.
CREATE FUNCTION audit_open_week(week timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE name text := audit_partition(week);
BEGIN
    IF name IN (SELECT audit_partitions()) THEN RETURN; END IF;
    PERFORM pg_advisory_xact_lock(7410, 1);
    IF name IN (SELECT audit_partitions()) THEN RETURN; END IF;
    EXECUTE format('CREATE TABLE %I (LIKE audit_records INCLUDING DEFAULTS)', name);
    EXECUTE format('ALTER TABLE audit_records ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
        name, week, week + interval '168 hours');
END $$;

-- Searches and intake queue behind a DROP that waits, so it soon gives up.
CREATE FUNCTION audit_drop_before(week timestamptz) RETURNS void LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
DECLARE name text;
BEGIN
    FOR name IN SELECT it FROM audit_partitions() it WHERE it < audit_partition(week) LOOP
        EXECUTE format('DROP TABLE %I', name);
    END LOOP;
    DELETE FROM audit_spans WHERE last_at < week;
    DELETE FROM audit_gaps WHERE ends_at < week;
END $$;
