-- The last stored record of each chain. Its row is locked while a batch is stored, so each record is stored once.
CREATE TABLE audit_chains (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sidecar text NOT NULL,
    profile text NOT NULL,
    chain text NOT NULL,
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    UNIQUE (sidecar, chain)
);

CREATE TABLE audit_records (
    chain bigint NOT NULL,
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    -- Byte for byte as it was hashed. The columns after it are copied out of it, for searching.
    body text NOT NULL,
    call_id text,
    at timestamptz,
    -- Null unless the record is a decision.
    decision text,
    server text,
    tool text,
    caller text,
    defence text,
    PRIMARY KEY (chain, seq)
);
CREATE INDEX audit_by_call ON audit_records (call_id);
CREATE INDEX audit_by_time ON audit_records (at, seq) WHERE decision IS NOT NULL;
CREATE INDEX audit_by_server ON audit_records (server, at, seq) WHERE decision IS NOT NULL;
