-- The events that each webhook has yet to take. `default` is the one that --webhook-url gives.
CREATE TABLE deliveries (
    webhook text NOT NULL,
    id text NOT NULL,
    body jsonb NOT NULL,
    -- Set if the event is of a waiting call. It goes first, and only while the call waits.
    approval text,
    queued_at timestamptz NOT NULL DEFAULT now(),
    try_at timestamptz NOT NULL DEFAULT now(),
    tries integer NOT NULL DEFAULT 0,
    PRIMARY KEY (webhook, id)
);

CREATE TABLE webhook_health (
    webhook text PRIMARY KEY,
    delivered_at timestamptz,
    error text,
    failed_at timestamptz,
    lost bigint NOT NULL DEFAULT 0
);

-- Gives an event to each webhook that wants it.
CREATE FUNCTION queue_event(key text, event jsonb, approval text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO deliveries (webhook, id, body, approval)
    SELECT name, key, event, approval
    FROM (SELECT name, spec FROM webhooks UNION ALL SELECT 'default', '{"events": [], "teams": []}') w
    WHERE (spec -> 'events' = '[]' OR spec -> 'events' ? (event ->> 'event'))
        AND (spec -> 'teams' = '[]' OR spec -> 'teams' ? coalesce(
            event #>> '{about,team}',
            owner_of('McpServer', event #>> '{about,server}'),
            owner_of('Profile', event #>> '{about,profile}')))
    ON CONFLICT DO NOTHING
$$;

-- The revision that brought a disconnect, until it has been checked for sidecars that lack it.
ALTER TABLE disconnects ADD unchecked_revision bigint;
