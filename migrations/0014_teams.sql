CREATE TABLE teams (
    name text PRIMARY KEY,
    spec jsonb NOT NULL,
    version bigint NOT NULL DEFAULT 1
);

CREATE TABLE webhooks (
    name text PRIMARY KEY,
    spec jsonb NOT NULL,
    version bigint NOT NULL DEFAULT 1
);

CREATE OR REPLACE VIEW resources AS
SELECT '1' AS place, 'Publisher' AS kind, name, spec, version, true AS is_in_force FROM publishers
UNION ALL SELECT '2', 'McpServer', name, spec, version, approved_entry IS NOT NULL FROM servers
UNION ALL SELECT '3', 'Profile', name, spec, version, true FROM profiles
UNION ALL SELECT '0', 'Team', name, spec, version, true FROM teams
UNION ALL SELECT '4', 'Webhook', name, spec, version, true FROM webhooks;

CREATE FUNCTION owner_of(text, text) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT spec ->> 'owner' FROM resources WHERE kind = $1 AND name = $2);

ALTER TABLE operator_tokens
    -- The roles that it was given in each team.
    ADD team_roles jsonb NOT NULL DEFAULT '{}',
    -- A sign-in's groups. Teams give them roles, so a change to a team reaches its tokens at once.
    ADD groups text[] NOT NULL DEFAULT '{}';

CREATE FUNCTION team_roles(given jsonb, groups text[]) RETURNS jsonb LANGUAGE sql STABLE
    RETURN given || (
        SELECT coalesce(jsonb_object_agg(name, roles), '{}')
        FROM (
            SELECT name, jsonb_agg(DISTINCT role) AS roles
            FROM teams, jsonb_each(spec -> 'groups') g, jsonb_array_elements(g.value) role
            WHERE cardinality(groups) > 0 AND spec -> 'groups' ?| groups AND g.key = ANY (groups)
            GROUP BY name
        ) t);

-- The team that may decide a proposal. A held definition's is its server's owner.
ALTER TABLE reviews ADD team text;

-- A team can lift only what a responder whom a team limits has disconnected.
ALTER TABLE disconnects ADD is_limited boolean NOT NULL DEFAULT false;

ALTER TABLE managed
    -- Empty for an object of the whole cluster.
    ADD namespace text NOT NULL DEFAULT '',
    ADD team text,
    -- The uid of the cluster's kube-system namespace, which outlasts any CustomResourceDefinition.
    ADD cluster text,
    DROP CONSTRAINT managed_pkey,
    ADD PRIMARY KEY (kind, name, namespace);

-- An object that names another team's resource only proposes a change to it.
CREATE VIEW held AS
SELECT kind, name, namespace
FROM managed
WHERE team IS NULL
   OR team = owner_of(kind, name) AND EXISTS (SELECT FROM teams t WHERE t.name = team AND spec -> 'namespaces' ? namespace);
