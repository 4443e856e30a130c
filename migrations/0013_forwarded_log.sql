-- The entries of the log that the SIEM has yet to take. Entries can commit out of order, so a cursor would miss some.
CREATE TABLE unforwarded_changes (
    change bigint PRIMARY KEY,
    -- Set once the SIEM has refused it.
    try_at timestamptz
);

-- A trigger also covers the older replicas that still run during an upgrade.
CREATE FUNCTION queue_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unforwarded_changes (change) VALUES (NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER queue AFTER INSERT ON changes FOR EACH ROW EXECUTE FUNCTION queue_change();

INSERT INTO unforwarded_changes (change) SELECT id FROM changes;
