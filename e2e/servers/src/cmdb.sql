CREATE TABLE IF NOT EXISTS owners (name TEXT PRIMARY KEY, team TEXT, email TEXT, phone TEXT);
CREATE TABLE IF NOT EXISTS assets (name TEXT PRIMARY KEY, address TEXT, role TEXT, owner TEXT REFERENCES owners);

INSERT OR IGNORE INTO owners VALUES
    ('Dana Okafor', 'payments', 'dana.okafor@example.com', '+1 202 555 0143'),
    ('Ravi Lindqvist', 'platform', 'ravi.lindqvist@example.com', '+1 202 555 0178'),
    ('Mei Castellanos', 'security', 'mei.castellanos@example.com', '+1 202 555 0112');

INSERT OR IGNORE INTO assets VALUES
    ('pay-db-01', '10.20.4.17', 'database', 'Dana Okafor'),
    ('pay-api-02', '10.20.4.31', 'service', 'Dana Okafor'),
    ('build-runner-07', '10.20.9.112', 'build', 'Ravi Lindqvist'),
    ('vpn-gateway-01', '10.20.0.5', 'network', 'Mei Castellanos');
