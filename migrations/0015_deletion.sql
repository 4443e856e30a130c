-- Each deleted resource, so that nobody but its owner takes its name.
CREATE TABLE deleted (
    kind text NOT NULL,
    name text NOT NULL,
    owner text,
    spec jsonb NOT NULL,
    PRIMARY KEY (kind, name)
);

-- A revoked key outlasts its publisher, so that no other can use it.
ALTER TABLE publisher_keys DROP CONSTRAINT publisher_keys_publisher_fkey;

ALTER TABLE managed DROP CONSTRAINT managed_review_fkey, ADD FOREIGN KEY (review) REFERENCES reviews ON DELETE SET NULL;
ALTER TABLE pins DROP CONSTRAINT pins_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE reviews DROP CONSTRAINT reviews_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE signatures DROP CONSTRAINT signatures_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE scans DROP CONSTRAINT scans_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE exceptions DROP CONSTRAINT exceptions_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE sightings DROP CONSTRAINT sightings_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE readings DROP CONSTRAINT readings_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE parts DROP CONSTRAINT parts_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE server_health DROP CONSTRAINT server_health_server_fkey, ADD FOREIGN KEY (server) REFERENCES servers ON DELETE CASCADE;
ALTER TABLE challenges DROP CONSTRAINT challenges_publisher_fkey, ADD FOREIGN KEY (publisher) REFERENCES publishers ON DELETE CASCADE;
ALTER TABLE callers DROP CONSTRAINT callers_profile_fkey, ADD FOREIGN KEY (profile) REFERENCES profiles ON DELETE CASCADE;
ALTER TABLE join_tokens DROP CONSTRAINT join_tokens_profile_fkey, ADD FOREIGN KEY (profile) REFERENCES profiles ON DELETE CASCADE;
ALTER TABLE policies DROP CONSTRAINT policies_profile_fkey, ADD FOREIGN KEY (profile) REFERENCES profiles ON DELETE CASCADE;
ALTER TABLE grants DROP CONSTRAINT grants_profile_fkey, ADD FOREIGN KEY (profile) REFERENCES profiles ON DELETE CASCADE;
