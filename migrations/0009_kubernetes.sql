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

-- Its object has been deleted, and nothing has applied it since.
ALTER TABLE servers ADD is_deleted boolean NOT NULL DEFAULT false;
