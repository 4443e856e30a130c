-- Whether the server's entry has something that a sidecar of release 0.1.0 cannot run.
ALTER TABLE parts ADD extended boolean NOT NULL DEFAULT false;
