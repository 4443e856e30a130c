--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: audit_drop_before(timestamp with time zone); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.audit_drop_before(week timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    SET lock_timeout TO '1s'
    AS $$
DECLARE name text;
BEGIN
    FOR name IN SELECT it FROM audit_partitions() it WHERE it < audit_partition(week) LOOP
        EXECUTE format('DROP TABLE %I', name);
    END LOOP;
    DELETE FROM audit_spans WHERE last_at < week;
    DELETE FROM audit_gaps WHERE ends_at < week;
END $$;


--
-- Name: audit_open_week(timestamp with time zone); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.audit_open_week(week timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE name text := audit_partition(week);
BEGIN
    IF name IN (SELECT audit_partitions()) THEN RETURN; END IF;
    PERFORM pg_advisory_xact_lock(7410, 1);
    IF name IN (SELECT audit_partitions()) THEN RETURN; END IF;
    EXECUTE format('CREATE TABLE %I (LIKE audit_records INCLUDING DEFAULTS)', name);
    EXECUTE format('ALTER TABLE audit_records ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
        name, week, week + interval '168 hours');
END $$;


--
-- Name: audit_partition(timestamp with time zone); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.audit_partition(week timestamp with time zone) RETURNS text
    LANGUAGE sql STABLE
    RETURN ('audit_records_'::text || to_char((week AT TIME ZONE 'UTC'::text), 'YYYYMMDD'::text));


--
-- Name: audit_partitions(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.audit_partitions() RETURNS SETOF text
    LANGUAGE sql
    AS $$
    SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'audit_records'::regclass
$$;


--
-- Name: lapses(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.lapses(excuses jsonb) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN (SELECT min((jsonb_each_text.value)::timestamp with time zone) AS min FROM jsonb_each_text(lapses.excuses) jsonb_each_text(key, value));


--
-- Name: note_replaced_stream(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.note_replaced_stream() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO replaced_streams VALUES (OLD.replica, OLD.stream) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;


--
-- Name: refuse_rewrite(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.refuse_rewrite() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _sqlx_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


--
-- Name: announcements; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.announcements (
    key text NOT NULL,
    server text,
    body jsonb NOT NULL,
    due_at timestamp with time zone NOT NULL,
    try_at timestamp with time zone
);


--
-- Name: approvals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.approvals (
    id text NOT NULL,
    sidecar text NOT NULL,
    profile text NOT NULL,
    caller text NOT NULL,
    server text NOT NULL,
    tool text NOT NULL,
    reason text NOT NULL,
    arguments text,
    reported text NOT NULL,
    opened_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    granted boolean,
    decided_by text,
    decided_at timestamp with time zone,
    announce_at timestamp with time zone DEFAULT now()
);


--
-- Name: approval_states; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.approval_states AS
 SELECT approvals.id,
    approvals.sidecar,
    approvals.profile,
    approvals.caller,
    approvals.server,
    approvals.tool,
    approvals.reason,
    approvals.arguments,
    approvals.reported,
    approvals.opened_at,
    approvals.expires_at,
    approvals.granted,
    approvals.decided_by,
    approvals.decided_at,
    approvals.announce_at,
        CASE
            WHEN (approvals.reported = 'used'::text) THEN 'used'::text
            WHEN (NOT approvals.granted) THEN 'denied'::text
            WHEN ((approvals.reported = 'void'::text) OR (approvals.expires_at < now())) THEN 'void'::text
            WHEN approvals.granted THEN 'granted'::text
            ELSE 'pending'::text
        END AS state,
    (approvals.reported <> 'pending'::text) AS delivered
   FROM public.approvals;


--
-- Name: audit_chains; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_chains (
    id bigint NOT NULL,
    sidecar text NOT NULL,
    profile text NOT NULL,
    chain text NOT NULL,
    seq bigint NOT NULL,
    statement text,
    signature bytea,
    forwarded bigint DEFAULT 0 NOT NULL
);


--
-- Name: spools; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.spools (
    sidecar text NOT NULL,
    chain text NOT NULL,
    seq bigint NOT NULL
);


--
-- Name: audit_backlog; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.audit_backlog AS
 SELECT s.sidecar,
    (sum((s.seq - COALESCE(c.seq, (0)::bigint))))::bigint AS records
   FROM (public.spools s
     LEFT JOIN public.audit_chains c USING (sidecar, chain))
  WHERE (s.seq > COALESCE(c.seq, (0)::bigint))
  GROUP BY s.sidecar;


--
-- Name: audit_chains_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.audit_chains ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_chains_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: audit_gaps; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_gaps (
    chain bigint NOT NULL,
    records bigint NOT NULL,
    ends_at timestamp with time zone NOT NULL
);


--
-- Name: audit_horizon; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_horizon (
    only_row boolean DEFAULT true NOT NULL,
    statement text NOT NULL,
    signature bytea NOT NULL,
    CONSTRAINT audit_horizon_only_row_check CHECK (only_row)
);


--
-- Name: audit_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_records (
    chain bigint NOT NULL,
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    stored_at timestamp with time zone DEFAULT now() NOT NULL,
    hash bytea NOT NULL,
    body text NOT NULL,
    call_id text,
    decision text,
    server text,
    tool text,
    caller text,
    defence text,
    access text,
    scope text,
    approved boolean,
    whole boolean,
    identity jsonb,
    shadowed text[],
    terms integer[]
)
PARTITION BY RANGE (at);


--
-- Name: audit_records_20261228; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_records_20261228 (
    chain bigint NOT NULL,
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    stored_at timestamp with time zone DEFAULT now() NOT NULL,
    hash bytea NOT NULL,
    body text NOT NULL,
    call_id text,
    decision text,
    server text,
    tool text,
    caller text,
    defence text,
    access text,
    scope text,
    approved boolean,
    whole boolean,
    identity jsonb,
    shadowed text[],
    terms integer[]
);


--
-- Name: audit_spans; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_spans (
    chain bigint NOT NULL,
    id bigint NOT NULL,
    statement text NOT NULL,
    signature bytea NOT NULL,
    last_at timestamp with time zone NOT NULL
);


--
-- Name: audit_spans_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.audit_spans ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_spans_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: callers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.callers (
    profile text NOT NULL,
    name text NOT NULL,
    token_digest text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    tenant text,
    groups text[] DEFAULT '{}'::text[] NOT NULL
);


--
-- Name: challenges; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.challenges (
    id bigint NOT NULL,
    publisher text NOT NULL,
    statement text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: challenges_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.challenges ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.challenges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.changes (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    operator text NOT NULL,
    action text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    reason text,
    before text,
    after text
);


--
-- Name: changes_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.changes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: disconnects; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.disconnects (
    id text NOT NULL,
    server text,
    statement jsonb NOT NULL,
    reconnect jsonb,
    is_drill boolean DEFAULT false NOT NULL
);


--
-- Name: drills; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.drills (
    id bigint NOT NULL,
    drill jsonb NOT NULL
);


--
-- Name: drills_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.drills ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.drills_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: exceptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.exceptions (
    server text NOT NULL,
    release text NOT NULL,
    "check" text NOT NULL,
    reason text NOT NULL,
    granted_by text NOT NULL,
    granted_at timestamp with time zone DEFAULT now() NOT NULL,
    until timestamp with time zone NOT NULL
);


--
-- Name: policies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.policies (
    profile text NOT NULL,
    number bigint NOT NULL,
    digest text NOT NULL,
    statement text NOT NULL,
    signature bytea NOT NULL,
    lease_seconds integer NOT NULL,
    servers text[] NOT NULL,
    disconnects text[] NOT NULL,
    footprint jsonb NOT NULL
);
ALTER TABLE ONLY public.policies ALTER COLUMN statement SET STORAGE EXTERNAL;


--
-- Name: replicas; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.replicas (
    id text NOT NULL,
    beat bigint DEFAULT 0 NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: rounds; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.rounds (
    replica text NOT NULL,
    profile text NOT NULL,
    lease_until timestamp with time zone NOT NULL
);


--
-- Name: sidecars; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sidecars (
    id text NOT NULL,
    profile text NOT NULL,
    hostname text NOT NULL,
    version text,
    stream text,
    seen_at timestamp with time zone,
    policy_number bigint DEFAULT 0 NOT NULL,
    refusal text,
    lease_until timestamp with time zone,
    replica text,
    anchors bigint DEFAULT 0 NOT NULL,
    run text,
    earlier_run text,
    copy_run text,
    copy_policy bigint,
    copy_until timestamp with time zone,
    revoked_at timestamp with time zone
)
WITH (fillfactor='40');


--
-- Name: fleet; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.fleet AS
 SELECT s.id,
    s.profile,
    s.hostname,
    s.version,
    s.refusal,
    s.anchors,
    s.revoked_at,
        CASE
            WHEN (s.copy_until > now()) THEN LEAST(s.copy_policy, s.policy_number)
            ELSE s.policy_number
        END AS policy_number,
        CASE
            WHEN (s.copy_until > now()) THEN s.copy_until
            ELSE NULL::timestamp with time zone
        END AS copy_until,
    GREATEST(s.seen_at, c.seen_at) AS seen_at,
    GREATEST(s.lease_until, r.lease_until, s.copy_until) AS lease_until,
    p.number AS newest_policy,
    COALESCE((c.seen_at > (now() - '00:00:15'::interval)), false) AS connected,
    COALESCE((GREATEST(s.lease_until, r.lease_until, s.copy_until) > now()), false) AS leased
   FROM (((public.sidecars s
     LEFT JOIN public.policies p USING (profile))
     LEFT JOIN public.replicas c ON ((c.id = s.replica)))
     LEFT JOIN public.rounds r ON (((r.replica = s.replica) AND (r.profile = s.profile))));


--
-- Name: join_tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.join_tokens (
    token_digest text NOT NULL,
    profile text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: server_health; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.server_health (
    server text NOT NULL,
    sidecar text NOT NULL,
    entry_fingerprint text NOT NULL,
    fault text,
    warning text
);


--
-- Name: live_health; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.live_health AS
 SELECT h.server,
    h.sidecar,
    h.entry_fingerprint,
    h.fault,
    h.warning
   FROM public.server_health h
  WHERE ( SELECT (fleet.connected AND (h.server = ANY (policies.servers)))
           FROM (public.fleet
             JOIN public.policies USING (profile))
          WHERE (fleet.id = h.sidecar));


--
-- Name: managed; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.managed (
    kind text NOT NULL,
    name text NOT NULL,
    origin text NOT NULL,
    digest text NOT NULL,
    review bigint
);


--
-- Name: operator_tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.operator_tokens (
    id text NOT NULL,
    operator text NOT NULL,
    roles text[] NOT NULL,
    token_digest text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    aliases text[] DEFAULT '{}'::text[] NOT NULL
);


--
-- Name: parts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.parts (
    server text NOT NULL,
    digest text NOT NULL,
    part text NOT NULL,
    sensitive boolean NOT NULL,
    untrusted boolean NOT NULL,
    brief json NOT NULL,
    weight jsonb NOT NULL,
    standing text NOT NULL,
    entry_fingerprint text NOT NULL
);


--
-- Name: pins; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pins (
    server text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint text NOT NULL,
    definition text NOT NULL,
    access text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamp with time zone DEFAULT now() NOT NULL,
    verdict text NOT NULL,
    findings text NOT NULL,
    override_by text,
    override_reason text
);


--
-- Name: profiles; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.profiles (
    name text NOT NULL,
    spec jsonb NOT NULL,
    egress_reset_at timestamp with time zone,
    egress_reset_by text,
    version bigint DEFAULT 1 NOT NULL
);


--
-- Name: publisher_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.publisher_keys (
    publisher text NOT NULL,
    id text NOT NULL,
    domain text NOT NULL,
    record text NOT NULL,
    proof text NOT NULL,
    state text NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: publishers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.publishers (
    name text NOT NULL,
    spec jsonb NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    attested jsonb,
    revoked jsonb
);


--
-- Name: publisher_proofs; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.publisher_proofs AS
 SELECT publishers.name,
        CASE
            WHEN (publishers.revoked IS NULL) THEN COALESCE(( SELECT min(k.proof) AS min
               FROM public.publisher_keys k
              WHERE ((k.publisher = publishers.name) AND (k.state = 'active'::text) AND (k.domain = (publishers.spec ->> 'domain'::text)))),
            CASE
                WHEN (publishers.attested IS NOT NULL) THEN 'attested'::text
                ELSE NULL::text
            END)
            ELSE NULL::text
        END AS proof
   FROM public.publishers;


--
-- Name: readings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.readings (
    id bigint NOT NULL,
    server text NOT NULL,
    spec_digest text NOT NULL,
    asked_by text NOT NULL,
    asked_at timestamp with time zone DEFAULT now() NOT NULL,
    claimed_at timestamp with time zone,
    answer text
);


--
-- Name: readings_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.readings ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.readings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: registry; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.registry (
    only_row boolean DEFAULT true NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    sidecar_url text,
    keyring bytea,
    keyring_id text DEFAULT ''::text NOT NULL,
    CONSTRAINT registry_only_row_check CHECK (only_row)
);


--
-- Name: replaced_streams; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.replaced_streams (
    replica text NOT NULL,
    stream text NOT NULL
);


--
-- Name: servers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.servers (
    name text NOT NULL,
    publisher text NOT NULL,
    spec jsonb NOT NULL,
    approved_entry jsonb,
    approved_by text,
    approved_at timestamp with time zone,
    version bigint DEFAULT 1 NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    submitted_by text[] DEFAULT '{}'::text[] NOT NULL,
    report text,
    probes jsonb,
    excuses jsonb DEFAULT '{}'::jsonb NOT NULL,
    is_deleted boolean DEFAULT false NOT NULL
);


--
-- Name: resources; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.resources AS
 SELECT '1'::text AS place,
    'Publisher'::text AS kind,
    publishers.name,
    publishers.spec,
    publishers.version,
    true AS is_in_force
   FROM public.publishers
UNION ALL
 SELECT '2'::text AS place,
    'McpServer'::text AS kind,
    servers.name,
    servers.spec,
    servers.version,
    (servers.approved_entry IS NOT NULL) AS is_in_force
   FROM public.servers
UNION ALL
 SELECT '3'::text AS place,
    'Profile'::text AS kind,
    profiles.name,
    profiles.spec,
    profiles.version,
    true AS is_in_force
   FROM public.profiles;


--
-- Name: reviews; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.reviews (
    id bigint NOT NULL,
    server text,
    kind text NOT NULL,
    name text NOT NULL,
    fingerprint text NOT NULL,
    definition text NOT NULL,
    previous text,
    state text DEFAULT 'open'::text NOT NULL,
    reported_by text[] NOT NULL,
    opened_at timestamp with time zone DEFAULT now() NOT NULL,
    decided_by text,
    decided_at timestamp with time zone,
    reason text,
    proposed_by text,
    loosened text[] DEFAULT '{}'::text[] NOT NULL,
    replaced json
);


--
-- Name: reviews_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.reviews ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.reviews_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: scans; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.scans (
    server text NOT NULL,
    release text NOT NULL,
    scan jsonb NOT NULL,
    attached_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sessions (
    digest text NOT NULL,
    token_digest text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: sightings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sightings (
    server text NOT NULL,
    operator text NOT NULL,
    seen text NOT NULL
);


--
-- Name: signatures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.signatures (
    server text NOT NULL,
    release text NOT NULL,
    key text NOT NULL,
    change bigint NOT NULL,
    signed_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: audit_records_20261228; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_records ATTACH PARTITION public.audit_records_20261228 FOR VALUES FROM ('2026-12-28 00:00:00+00') TO ('2027-01-04 00:00:00+00');


--
-- Data for Name: _sqlx_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	registry	2026-12-29 18:56:37.142918+00	t	\\x7a606d82fff721d49374c36eefb9135e949f54f66fdfe539dfe6470f661f8cd5ca0ba176821380de250e142f7c86bb67	52169380
2	evidence	2026-12-29 18:56:37.197087+00	t	\\xb7fc94fbd3e515fd82f24be1797e81c0a05c29e5f21b718eb7b8177b7ab521db1413f5a646d3af1938fe1f249a42d0f9	33917730
3	tokens	2026-12-29 18:56:37.232086+00	t	\\x9f18112796b4c507f991f39f50a6ed1ae38a91da4fbfe8c219315283032f3ac2744c394f4adcd551fc4d9d43c6dee313	24662722
4	fleet	2026-12-29 18:56:37.25789+00	t	\\xeb452649be598b77fbe94b77fee81012be63bb0a7ef1399ac1692e95d23aa58a7d1b5061df7c28e02a3faf02c5b88ac9	71261547
5	audit	2026-12-29 18:56:37.330285+00	t	\\x88cd3cda70042f682eaa081edcbbb15a79a1b3d302775d16568791479710a97d6fdf8291d45110deb30ba834672d9933	35630547
\.


--
-- Data for Name: announcements; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.announcements (key, server, body, due_at, try_at) FROM stdin;
0f305d629b5f31916bcd183f19cef000ebce3f002925c10349b8643529e677ec	crm	{"name": "crm", "text": "Picket: server `crm` is deprecated, with its sunset at 2100-01-01T12:00:00Z. See `picket deprecation list`.", "event": "deprecation.notice", "details": {"tool": null, "window": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}}}	2099-01-01 00:00:00+00	2099-01-01 00:00:00+00
62fa571b15c6aef10e6dff15d5170df82d106a011dde0f5b8e4c15908ba44ef0	crm	{"name": "crm", "text": "Picket: server `crm` has reached its sunset, and is refused.", "event": "deprecation.sunset", "details": {"tool": null, "window": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}}}	2100-01-01 12:00:00+00	2100-01-01 12:00:00+00
4c46e404299afa58f9d6dc5ce05ac7d05028ef8ad7c393de95cd2c62be2eb601	cmdb	{"name": "cmdb", "text": "Picket: tool `old` of `cmdb` is deprecated, with its sunset at 2100-01-01T00:00:00Z. See `picket deprecation list`.", "event": "deprecation.notice", "details": {"tool": "old", "window": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	2026-12-29 18:56:38.615+00	2026-12-29 18:56:38.615+00
515033c28802b88b4abacd9ca24bac0850c382848f5291b6a1d0c35c3100c127	cmdb	{"name": "cmdb", "text": "Picket: tool `old` of `cmdb` has reached its sunset, and is refused.", "event": "deprecation.sunset", "details": {"tool": "old", "window": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	2100-01-01 00:00:00+00	2100-01-01 00:00:00+00
0d1abd8c269682a4178e7e02eea38d5754764a7de6f5426b716ba3f53e205587	\N	{"name": "cmdb", "text": "Picket: server `cmdb` has changed. See `picket review show 1`.", "event": "review.opened", "reviews": [1], "proposed_by": null}	2026-12-29 18:56:39.411+00	2026-12-29 18:56:39.411+00
014c6da7092590e2c699037835253fc03d515d2bcc24406683e98c505724172f	\N	{"name": "vendor", "text": "Picket: server `vendor` has changed. See `picket review show 2`.", "event": "review.opened", "reviews": [2], "proposed_by": null}	2026-12-29 18:56:39.434+00	2026-12-29 18:56:39.434+00
\.


--
-- Data for Name: approvals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.approvals (id, sidecar, profile, caller, server, tool, reason, arguments, reported, opened_at, expires_at, granted, decided_by, decided_at, announce_at) FROM stdin;
\.


--
-- Data for Name: audit_chains; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_chains (id, sidecar, profile, chain, seq, statement, signature, forwarded) FROM stdin;
2	sc-5bf3d569d07459e0d9ac499b	default	ab9e6b0cde21c11e	3	{"owner":{"sidecar":"sc-5bf3d569d07459e0d9ac499b","profile":"default","chain":"ab9e6b0cde21c11e"},"previous":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"previous_at":0,"after":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"last":{"seq":3,"hash":"1a444377dddd7ceaf6dcc6fabe41f0faf3c5478ad849ddddc7cc91b103967746"},"last_at":1798570599371,"refiled":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"is_closed":false,"follows_forgery":false}	\\x048f4d1f2b72b019f26a1962ef738c94d66be6f21108cc339dc9c2560096b32a138c4141aa705d8fa1e545328ffc51df383818116d55c955ec9ce3072f58a705	0
\.


--
-- Data for Name: audit_gaps; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_gaps (chain, records, ends_at) FROM stdin;
\.


--
-- Data for Name: audit_horizon; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_horizon (only_row, statement, signature) FROM stdin;
\.


--
-- Data for Name: audit_records_20261228; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_records_20261228 (chain, seq, at, stored_at, hash, body, call_id, decision, server, tool, caller, defence, access, scope, approved, whole, identity, shadowed, terms) FROM stdin;
2	1	2026-12-29 18:56:39.359+00	2026-12-29 18:56:39.367673+00	\\x7b713af8eef49b29d4526a1292f8e5075b0d6b641f5536b5ebe950ec87666da5	{"decision":{"id":"29eee319619421ddda44","time":1798570599359,"policy":7,"caller":"agent","method":"tools/call","server":"cmdb","tool":"lookup","access":"read","arguments":{"asset":"pay-api-007","password":"[REDACTED:password:picket-2409dc]"},"decision":"allowed","defence":null,"reason":null}}	29eee319619421ddda44	allowed	cmdb	lookup	agent	\N	read	\N	f	t	\N	\N	{-1792716127,-690284693,-161098640,208083802,384301880,866252756,1632593824,1763332862,1790214633}
2	2	2026-12-29 18:56:39.365+00	2026-12-29 18:56:39.438801+00	\\xf6da9f783d8f7f7c01210016ee60001c52c4b3ed032e6280a57ca50ef73482ba	{"outcome":{"id":"29eee319619421ddda44","time":1798570599365,"outcome":"ok","bytes":114}}	29eee319619421ddda44	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	3	2026-12-29 18:56:39.371+00	2026-12-29 18:56:39.438801+00	\\x1a444377dddd7ceaf6dcc6fabe41f0faf3c5478ad849ddddc7cc91b103967746	{"decision":{"id":"7cb82f5df14b23a46693","time":1798570599371,"policy":7,"caller":"agent","method":"tools/call","server":"vendor","tool":"lookup","access":"read","arguments":{"phone":"[egress:5bac68f1299e3a55]"},"decision":"refused","defence":"egress","reason":"it holds a value from server cmdb, which server vendor may not receive"}}	7cb82f5df14b23a46693	refused	vendor	lookup	agent	egress	read	\N	f	t	\N	\N	{-691540662,812640007,916953352,1763332862}
\.


--
-- Data for Name: audit_spans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_spans (chain, id, statement, signature, last_at) FROM stdin;
\.


--
-- Data for Name: callers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.callers (profile, name, token_digest, created_by, created_at, tenant, groups) FROM stdin;
default	agent	d7060b9c592204937f123f8e9f7d7441737aba9950468ee23f5e946cba8973a8	root	2026-12-29 18:56:37.782641+00	\N	{}
default	triage	6d3d8fcc6ae80a9790a16d660354536870120d1730c51cda7ec4e8bc2af8fae1	root	2026-12-29 18:56:39.210923+00	north	{soc}
\.


--
-- Data for Name: challenges; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.challenges (id, publisher, statement, expires_at) FROM stdin;
\.


--
-- Data for Name: changes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.changes (id, at, operator, action, kind, name, reason, before, after) FROM stdin;
1	2026-12-29 18:56:37.415983+00	(control plane)	give-token	operator	root	it was started so	\N	{"id":"startup"}
2	2026-12-29 18:56:37.415983+00	(control plane)	start	registry	settings	it was started so	\N	{"intake":"advisory","allowPrivate":["127.0.0.0/8","::1/128","10.0.0.0/8","172.16.0.0/12","192.168.0.0/16","100.64.0.0/10","fc00::/7"],"scanLifetime":"30d","openCatalog":true}
3	2026-12-29 18:56:37.583603+00	root	create	publisher	it-ops	\N	\N	{"contact":"it-ops@example.com","domain":"example.com"}
4	2026-12-29 18:56:37.583603+00	root	create	server	cmdb	\N	\N	{"publisher":"it-ops","purpose":"Owners of assets","url":"http://cmdb.invalid/mcp","allowPlaintext":"a sample","identify":true,"trust":"trusted","toolDeprecations":{"old":{"notice":"2026-01-01T00:00:00Z","sunset":"2100-01-01T00:00:00Z","replacement":"cmdb/lookup"}}}
5	2026-12-29 18:56:37.583603+00	root	create	server	vendor	\N	\N	{"publisher":"it-ops","purpose":"A third party","url":"http://vendor.invalid/mcp","allowPlaintext":"a sample"}
6	2026-12-29 18:56:37.583603+00	root	create	server	hostile	\N	\N	{"publisher":"it-ops","purpose":"It is disconnected","url":"http://hostile.invalid/mcp","allowPlaintext":"a sample"}
7	2026-12-29 18:56:37.583603+00	root	create	server	crm	\N	\N	{"publisher":"it-ops","purpose":"A remote server with every setting","version":"2.1","registryName":"com.example/crm","url":"https://crm.invalid/mcp","tls":{"clientIdentity":"crm.pem"},"credentials":{"headers":{"X-Key":{"file":"crm-key"}}},"auth":{"type":"token-exchange","issuer":"https://login.invalid","clientId":"picket","clientSecret":{"secret":"crm","key":"client"},"resource":"https://crm.invalid","audience":"crm"},"trust":"trusted","sensitive":true,"remember":true,"rememberFields":["phone"],"mayReceive":["cmdb"],"toolsMayReceive":{"search":["files"]},"requests":["elicitation"],"timeout":"90s","scopes":{"contacts:read":["search"]},"intake":{"calledBy":["the build farm"],"notice":"90d","onCall":"soc@example.com","runbook":"https://example.com/runbook"},"versionChange":"hold","deprecation":{"notice":"2099-01-01T00:00:00Z","sunset":"2100-01-01T12:00:00Z","replacement":"cmdb"}}
8	2026-12-29 18:56:37.583603+00	root	create	server	files	\N	\N	{"publisher":"it-ops","purpose":"A local server with every setting","command":["/opt/files/run","/srv/shared","${TENANT}"],"env":{"LOG":"quiet"},"package":{"name":"files","version":"1.2.3","path":"/opt/files","digest":"sha256:0000000000000000000000000000000000000000000000000000000000000000"},"sandbox":{"read":["/opt/files"],"write":["/srv/shared"],"hosts":["files.invalid:443"]},"credentials":{"env":{"FILES_TOKEN":{"file":"files-token"}},"values":{"TENANT":{"env":"FILES_TENANT"}}},"trust":"trusted"}
9	2026-12-29 18:56:37.583603+00	root	create	profile	default	\N	\N	{"servers":["cmdb","vendor","hostile"],"egress":{"rememberFor":"366d"}}
10	2026-12-29 18:56:37.583603+00	root	create	profile	support	\N	\N	{"servers":["crm","files"],"tools":{"crm":["search"]},"methods":["example/ping"],"auth":"oidc","oidc":{"issuer":"https://login.invalid","audience":"https://sidecar.invalid/mcp","userClaim":"email","agentClaim":"azp","tenantClaim":"org","groupsClaim":"realm.roles","scopes":{"read":["*/@read"]},"firstScopes":["read"]},"origins":["https://app.example.com"],"serviceAccounts":["support/*"],"agentHosts":["api.example.com:443"],"approvals":"all","approver":"second-person","egress":{"action":"ask","rememberFor":"12h","trustTyped":true},"redaction":{"patterns":["CASE-(?<secret>[0-9]+)"],"personal":["email","phone","card","iban","ssn"]},"rules":"permit(principal, action, resource);","quotas":{"caller":{"calls":600,"per":"1m"},"user":{"calls":600,"per":"1m"},"agent":{"calls":600,"per":"1m"},"groups":{"interns":{"calls":60,"per":"1m"}},"tenant":{"calls":6000,"per":"1m"}},"budget":{"servers":5,"tools":50,"tokens":20000},"search":true,"audit":{"results":true,"central":true},"fencing":false,"defences":{"schemas":"shadow"},"nameLimit":48,"lease":"15m","recheck":"30s"}
11	2026-12-29 18:56:37.782641+00	root	give-token	caller	agent	\N	\N	{"profile":"default","tenant":null,"groups":null}
12	2026-12-29 18:56:37.804941+00	root	give-join-token	profile	default	\N	\N	{"lifetime":"10m"}
13	2026-12-29 18:56:38.029411+00	root	change	registry	settings	\N	\N	{"sidecarUrl":"http://127.0.0.1:34331"}
14	2026-12-29 18:56:38.580624+00	root	approve	server	cmdb	\N	\N	{"server":"cmdb","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"Owners of assets\\",\\"url\\":\\"http://cmdb.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\",\\"identify\\":true,\\"trust\\":\\"trusted\\",\\"toolDeprecations\\":{\\"old\\":{\\"notice\\":\\"2026-01-01T00:00:00Z\\",\\"sunset\\":\\"2100-01-01T00:00:00Z\\",\\"replacement\\":\\"cmdb/lookup\\"}}}","examined_by":"root","examined_at":"2026-12-29T18:56:38.59Z","submitted_by":["root"],"strict":false,"seen":"659a2afcc92121738450daeab431ed13","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"ok","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 0 to 3 tools, and from about 0 to 107 tokens.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dcd1f90a286f) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598590,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"cmdb\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: every server","exhibit":null},{"status":"ok","text":"It may ask a client for: sampling, roots, elicitation","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
15	2026-12-29 18:56:38.786938+00	root	approve	server	vendor	\N	\N	{"server":"vendor","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"A third party\\",\\"url\\":\\"http://vendor.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T18:56:38.792Z","submitted_by":["root"],"strict":false,"seen":"1b03d521518c17e94316ca69458fd37d","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 3 to 6 tools, and from about 107 to 214 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dfd2e484a880) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598792,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"vendor\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
16	2026-12-29 18:56:38.965588+00	root	approve	server	hostile	\N	\N	{"server":"hostile","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"It is disconnected\\",\\"url\\":\\"http://hostile.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T18:56:38.97Z","submitted_by":["root"],"strict":false,"seen":"213f2324ad926d1a4590acce808cee00","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 6 to 9 tools, and from about 214 to 321 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:a540ea1874df) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598970,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"hostile\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
17	2026-12-29 18:56:39.047226+00	root	give-token	operator	rita	\N	\N	{"id":"tok-46c325bf81be","operator":"rita","roles":["reviewer","responder"],"created_by":"root","created_at":"2026-12-29T18:56:39.047226Z","expires_at":"2027-01-28T18:56:39.047226Z","revoked_at":null}
18	2026-12-29 18:56:39.08213+00	rita	except	server	vendor	sample	\N	{"checks":["scan"],"until":"2026-12-30T18:56:39Z"}
19	2026-12-29 18:56:39.141071+00	root	attach-scan	server	files	\N	\N	{"scanner":"osv-scanner","scanned_at":"2026-12-29T18:56:39.114Z","attached_by":"root","counts":{},"worst":[]}
20	2026-12-29 18:56:39.176497+00	root	attest	publisher	it-ops	sample	\N	{"contact":"it-ops@example.com","domain":"example.com"}
21	2026-12-29 18:56:39.210923+00	root	give-token	caller	triage	\N	\N	{"profile":"default","tenant":"north","groups":["soc"]}
22	2026-12-29 18:56:39.273907+00	root	disconnect	server	hostile	sample	\N	{"kind":"server","server":"hostile"}
\.


--
-- Data for Name: disconnects; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.disconnects (id, server, statement, reconnect, is_drill) FROM stdin;
12643fd81a66deab97d34a926ba602cc	hostile	{"at": "2026-12-29T18:56:39.275Z", "by": "root", "id": "12643fd81a66deab97d34a926ba602cc", "reason": "sample", "target": {"kind": "server", "server": "hostile"}}	\N	f
\.


--
-- Data for Name: drills; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.drills (id, drill) FROM stdin;
\.


--
-- Data for Name: exceptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.exceptions (server, release, "check", reason, granted_by, granted_at, until) FROM stdin;
vendor	95352cf8806af5ce39ff6e4a5012322d5e4c36c4c5fd923b54df101e2b98698f	scan	sample	rita	2026-12-29 18:56:39.08213+00	2026-12-30 18:56:39+00
\.


--
-- Data for Name: join_tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.join_tokens (token_digest, profile, expires_at) FROM stdin;
c427d374b3120f2571cd3582f7184ab5038532c71d87a00fc470ed47e930967e	default	2026-12-29 19:06:37.804941+00
\.


--
-- Data for Name: managed; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.managed (kind, name, origin, digest, review) FROM stdin;
\.


--
-- Data for Name: operator_tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.operator_tokens (id, operator, roles, token_digest, created_by, created_at, expires_at, revoked_at, aliases) FROM stdin;
startup	root	{administrator}	be5248eb2ad0ab1a221509bdf3007e10a48490e933c4a42a3b99db59a57f7342	(control plane)	2026-12-29 18:56:37.415983+00	\N	\N	{}
tok-46c325bf81be	rita	{reviewer,responder}	8681a4aa848fe0ebe99b73179ecfd29bd4cf5d13d6edd3cd6b61cd9c5c88c195	root	2026-12-29 18:56:39.047226+00	2027-01-28 18:56:39.047226+00	\N	{}
\.


--
-- Data for Name: parts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.parts (server, digest, part, sensitive, untrusted, brief, weight, standing, entry_fingerprint) FROM stdin;
crm	11558150836a59e266a88cf8a7f5054ec5284749f52e4328c24735402445d491	{"name":"crm","standing":"unapproved","listed":true,"entry":{"destination":{"remote":{"url":"https://crm.invalid/mcp","tls":{"clientIdentity":"crm.pem"}}},"trust":"trusted","remember":true,"mayReceive":["cmdb"],"requests":["elicitation"],"rememberFields":["phone"],"toolsMayReceive":{"search":["files"]},"credentials":{"headers":{"X-Key":{"file":"crm-key"}}},"auth":{"type":"token-exchange","issuer":"https://login.invalid","clientId":"picket","clientSecret":{"secret":"crm","key":"client"},"resource":"https://crm.invalid","audience":"crm"},"scopes":["contacts:read"]},"tools":null,"timeoutSeconds":90,"pins":[],"windows":{"":{"notice":"2099-01-01T00:00:00Z","sunset":"2100-01-01T12:00:00Z","replacement":"cmdb"}},"lapses":null,"versionChange":"hold"}	t	f	{"publisher":"it-ops","sensitive":true,"trust":"trusted","registry_name":"com.example/crm","version":"2.1","exchanges":"https://login.invalid","host":"crm.invalid:443"}	{"all": {"tools": 0, "tool_bytes": 0, "instruction_bytes": 0}, "bytes": 2, "screened": {"tools": 0, "tool_bytes": 0, "instruction_bytes": 0}}	unapproved	v1:6eb1ae136cfd5fd7ce1806044dea37dcafabaef7b108b913968e3cbfcca0d447
files	2b629f583ecc846af8f8a7a36bc3ebbe911c1ae8b5cba6b43f7480fe6a4c63d7	{"name":"files","standing":"unapproved","listed":true,"entry":{"destination":{"local":{"command":["/opt/files/run","/srv/shared","${TENANT}"],"env":{"LOG":"quiet"},"sandbox":{"read":["/opt/files"],"write":["/srv/shared"],"hosts":["files.invalid:443"]},"package":{"name":"files","version":"1.2.3","path":"/opt/files","digest":"sha256:0000000000000000000000000000000000000000000000000000000000000000"}}},"trust":"trusted","remember":true,"mayReceive":["*"],"requests":["sampling","roots","elicitation"],"credentials":{"env":{"FILES_TOKEN":{"file":"files-token"}},"values":{"TENANT":{"env":"FILES_TENANT"}}}},"tools":null,"timeoutSeconds":300,"pins":[],"lapses":null}	f	f	{"publisher":"it-ops","sensitive":false,"trust":"trusted","registry_name":null,"version":"1.2.3","host":null}	{"all": {"tools": 0, "tool_bytes": 0, "instruction_bytes": 0}, "bytes": 2, "screened": {"tools": 0, "tool_bytes": 0, "instruction_bytes": 0}}	unapproved	v1:1023a1c607c11bee58da95a18b273fa935dad0c0c38b54f94f0a42528f7e5d7e
cmdb	146552c1dbbf1bef38566355b4b5821890586e206aaa3724fcd2d5131f6d8d41	{"name":"cmdb","standing":"approved","listed":true,"entry":{"destination":{"remote":{"url":"http://cmdb.invalid/mcp","allowPlaintext":"a sample"}},"trust":"trusted","remember":true,"mayReceive":["*"],"requests":["sampling","roots","elicitation"],"identify":true},"tools":null,"timeoutSeconds":300,"pins":[{"definition":{"kind":"tool","name":"changed","fingerprint":"v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a","text":"{\\"name\\":\\"changed\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"version","name":"version","fingerprint":"v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743","text":"{\\"protocol\\":\\"2026-07-28\\",\\"server\\":\\"1\\"}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"old","fingerprint":"v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f","text":"{\\"name\\":\\"old\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"lookup","fingerprint":"v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4","text":"{\\"name\\":\\"lookup\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false}],"windows":{"old":{"notice":"2026-01-01T00:00:00Z","sunset":"2100-01-01T00:00:00Z","replacement":"cmdb/lookup"}},"lapses":null}	f	f	{"publisher":"it-ops","sensitive":false,"trust":"trusted","registry_name":null,"version":null,"host":"cmdb.invalid:80"}	{"all": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}, "bytes": 1228, "screened": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}}	approved	v1:dcd1f90a286f6eec9a0a0ca4901f18a1f9f9db7211167756ebe55a5aacca26ca
hostile	c01154959e90e0001b6783c423a82796bfa2522f4c3d21957862cca9231cda06	{"name":"hostile","standing":"approved","listed":true,"entry":{"destination":{"remote":{"url":"http://hostile.invalid/mcp","allowPlaintext":"a sample"}},"trust":"untrusted","remember":false,"mayReceive":[],"requests":[]},"tools":null,"timeoutSeconds":300,"pins":[{"definition":{"kind":"tool","name":"changed","fingerprint":"v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a","text":"{\\"name\\":\\"changed\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"version","name":"version","fingerprint":"v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743","text":"{\\"protocol\\":\\"2026-07-28\\",\\"server\\":\\"1\\"}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"old","fingerprint":"v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f","text":"{\\"name\\":\\"old\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"lookup","fingerprint":"v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4","text":"{\\"name\\":\\"lookup\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false}],"lapses":null}	f	t	{"publisher":"it-ops","sensitive":false,"trust":"untrusted","registry_name":null,"version":null,"host":"hostile.invalid:80"}	{"all": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}, "bytes": 1228, "screened": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}}	approved	v1:a540ea1874dfac92ec8168532eaf505e4324b3d3af90e45877e9557c43318f1f
vendor	b9294c2e3086116b6218e7ffae57614ed1e18c44532ed19cc05839a3b99e71c5	{"name":"vendor","standing":"approved","listed":true,"entry":{"destination":{"remote":{"url":"http://vendor.invalid/mcp","allowPlaintext":"a sample"}},"trust":"untrusted","remember":false,"mayReceive":[],"requests":[]},"tools":null,"timeoutSeconds":300,"pins":[{"definition":{"kind":"tool","name":"changed","fingerprint":"v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a","text":"{\\"name\\":\\"changed\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"version","name":"version","fingerprint":"v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743","text":"{\\"protocol\\":\\"2026-07-28\\",\\"server\\":\\"1\\"}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"old","fingerprint":"v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f","text":"{\\"name\\":\\"old\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false},{"definition":{"kind":"tool","name":"lookup","fingerprint":"v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4","text":"{\\"name\\":\\"lookup\\",\\"description\\":\\"Finds an owner, é.\\",\\"inputSchema\\":{\\"type\\":\\"object\\",\\"maxProperties\\":1.0e1},\\"annotations\\":{\\"readOnlyHint\\":true}}"},"access":"read","flagged":false}],"lapses":null}	f	t	{"publisher":"it-ops","sensitive":false,"trust":"untrusted","registry_name":null,"version":null,"host":"vendor.invalid:80"}	{"all": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}, "bytes": 1228, "screened": {"tools": 3, "tool_bytes": 427, "instruction_bytes": 0}}	approved	v1:dfd2e484a88095dc2bbfa4b2a048b8ef73db0455880fcc59acd132f5c3aaba27
\.


--
-- Data for Name: pins; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.pins (server, kind, name, fingerprint, definition, access, approved_by, approved_at, verdict, findings, override_by, override_reason) FROM stdin;
cmdb	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.580624+00	pass	[]	\N	\N
cmdb	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.580624+00	pass	[]	\N	\N
cmdb	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.580624+00	pass	[]	\N	\N
cmdb	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 18:56:38.580624+00	pass	[]	\N	\N
vendor	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.786938+00	pass	[]	\N	\N
vendor	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.786938+00	pass	[]	\N	\N
vendor	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.786938+00	pass	[]	\N	\N
vendor	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 18:56:38.786938+00	pass	[]	\N	\N
hostile	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.965588+00	pass	[]	\N	\N
hostile	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.965588+00	pass	[]	\N	\N
hostile	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 18:56:38.965588+00	pass	[]	\N	\N
hostile	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 18:56:38.965588+00	pass	[]	\N	\N
\.


--
-- Data for Name: policies; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.policies (profile, number, digest, statement, signature, lease_seconds, servers, disconnects, footprint) FROM stdin;
support	1	484cc7f675beeef1c937ef11bf6fd9f1320ec771076de78c4056403db74e7845	{"profile":"support","number":1,"settings":{"auth":"oidc","origins":["https://app.example.com"],"nameLimit":48,"off":["fencing"],"approvals":"all","egress":"ask","rememberSeconds":43200,"egressResetAt":0,"methods":["example/ping"],"recheckSeconds":30,"shadow":["schemas"],"oidc":{"issuer":"https://login.invalid","audience":"https://sidecar.invalid/mcp","userClaim":"email","agentClaim":"azp","tenantClaim":"org","groupsClaim":"realm.roles","scopes":{"read":["*/@read"]},"firstScopes":["read"]},"approver":"second-person","trustTyped":true,"redaction":{"patterns":["CASE-(?<secret>[0-9]+)"],"personal":["email","phone","card","iban","ssn"]},"rules":"permit(principal, action, resource);","callerQuota":{"calls":600,"seconds":60},"tenantQuota":{"calls":6000,"seconds":60},"userQuota":{"calls":600,"seconds":60},"agentQuota":{"calls":600,"seconds":60},"groupQuotas":{"interns":{"calls":60,"seconds":60}},"search":true,"keepResults":true,"centralAudit":true,"serviceAccounts":["support/*"],"agentHosts":["api.example.com:443"]},"callers":{},"servers":[{"part":"11558150836a59e266a88cf8a7f5054ec5284749f52e4328c24735402445d491","tools":["search"]},{"part":"2b629f583ecc846af8f8a7a36bc3ebbe911c1ae8b5cba6b43f7480fe6a4c63d7"}],"disconnects":[]}	\\x989b89824fd01510975a36d0e76e7a84c7fc505fe33530a7d7c7da81dae2fd190490ef6cf1cd81b09d49749049712dc3454ca95be56f9f2e219ef32eaae1a907	900	{crm,files}	{}	{"tools": 2, "tokens": 164, "servers": 2}
default	7	aeba473659c932cd9b1b1845767c3236e5351cbf43166829bc1025e2ee4aaa59	{"profile":"default","number":7,"settings":{"auth":"token","origins":[],"nameLimit":64,"off":[],"approvals":"writes","egress":"refuse","rememberSeconds":31622400,"egressResetAt":0,"methods":[],"recheckSeconds":60,"shadow":[],"oidc":null,"approver":"caller","trustTyped":false,"redaction":{"patterns":[],"personal":[]},"rules":null,"callerQuota":null,"tenantQuota":null,"userQuota":null,"agentQuota":null,"groupQuotas":{},"search":false,"keepResults":false,"centralAudit":false,"serviceAccounts":[],"agentHosts":[]},"callers":{"6d3d8fcc6ae80a9790a16d660354536870120d1730c51cda7ec4e8bc2af8fae1":{"name":"triage","tenant":"north","groups":["soc"]},"d7060b9c592204937f123f8e9f7d7441737aba9950468ee23f5e946cba8973a8":{"name":"agent","tenant":null,"groups":[]}},"servers":[{"part":"146552c1dbbf1bef38566355b4b5821890586e206aaa3724fcd2d5131f6d8d41"},{"part":"b9294c2e3086116b6218e7ffae57614ed1e18c44532ed19cc05839a3b99e71c5"},{"part":"c01154959e90e0001b6783c423a82796bfa2522f4c3d21957862cca9231cda06"}],"disconnects":[{"statement":"{\\"id\\":\\"12643fd81a66deab97d34a926ba602cc\\",\\"target\\":{\\"kind\\":\\"server\\",\\"server\\":\\"hostile\\"},\\"reason\\":\\"sample\\",\\"by\\":\\"root\\",\\"at\\":\\"2026-12-29T18:56:39.275Z\\"}","signature":"90b9e1fa4a7caab739f276e8e70ddf48865f7f13de5f83e92057d2e8d731f1adcf46fd26c52ca6f9170bfaf02fb3b567e63d776dde021964911c990229177a00"}]}	\\x66062a3730902f8f0bf55db12e13539724fd72c48caec5a3cd1678f83de6efb657e54f9933189304563334593163b9c5cb98b3fe46cb76cbe726b01d13e15403	3600	{cmdb,vendor,hostile}	{12643fd81a66deab97d34a926ba602cc}	{"tools": 9, "tokens": 321, "servers": 3}
\.


--
-- Data for Name: profiles; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.profiles (name, spec, egress_reset_at, egress_reset_by, version) FROM stdin;
default	{"auth": "token", "oidc": null, "audit": {"central": false, "results": false}, "lease": null, "rules": null, "tools": {}, "budget": {"tools": null, "tokens": null, "servers": null}, "egress": {"action": "refuse", "trustTyped": false, "rememberFor": "366d"}, "quotas": {"user": null, "agent": null, "caller": null, "groups": {}, "tenant": null}, "search": false, "fencing": null, "methods": [], "origins": [], "recheck": null, "servers": ["cmdb", "vendor", "hostile"], "approver": "caller", "defences": {}, "approvals": "writes", "nameLimit": null, "redaction": {"patterns": [], "personal": []}, "agentHosts": [], "serviceAccounts": []}	\N	\N	1
support	{"auth": "oidc", "oidc": {"issuer": "https://login.invalid", "scopes": {"read": ["*/@read"]}, "audience": "https://sidecar.invalid/mcp", "userClaim": "email", "agentClaim": "azp", "firstScopes": ["read"], "groupsClaim": "realm.roles", "tenantClaim": "org"}, "audit": {"central": true, "results": true}, "lease": "15m", "rules": "permit(principal, action, resource);", "tools": {"crm": ["search"]}, "budget": {"tools": 50, "tokens": 20000, "servers": 5}, "egress": {"action": "ask", "trustTyped": true, "rememberFor": "12h"}, "quotas": {"user": {"per": "1m", "calls": 600}, "agent": {"per": "1m", "calls": 600}, "caller": {"per": "1m", "calls": 600}, "groups": {"interns": {"per": "1m", "calls": 60}}, "tenant": {"per": "1m", "calls": 6000}}, "search": true, "fencing": false, "methods": ["example/ping"], "origins": ["https://app.example.com"], "recheck": "30s", "servers": ["crm", "files"], "approver": "second-person", "defences": {"schemas": "shadow"}, "approvals": "all", "nameLimit": 48, "redaction": {"patterns": ["CASE-(?<secret>[0-9]+)"], "personal": ["email", "phone", "card", "iban", "ssn"]}, "agentHosts": ["api.example.com:443"], "serviceAccounts": ["support/*"]}	\N	\N	1
\.


--
-- Data for Name: publisher_keys; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.publisher_keys (publisher, id, domain, record, proof, state, seen_at) FROM stdin;
\.


--
-- Data for Name: publishers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.publishers (name, spec, version, attested, revoked) FROM stdin;
it-ops	{"domain": "example.com", "contact": "it-ops@example.com"}	1	{"at": "2026-12-29T18:56:39.178Z", "by": "root", "reason": "sample"}	\N
\.


--
-- Data for Name: readings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.readings (id, server, spec_digest, asked_by, asked_at, claimed_at, answer) FROM stdin;
\.


--
-- Data for Name: registry; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.registry (only_row, revision, sidecar_url, keyring, keyring_id) FROM stdin;
t	7	http://127.0.0.1:34331	\\xf3a9456bb4877828c98766c4ad2f11357f8b2d127c7bfe85fb471e04fd03a77a089925137d4d40936908738d250acb4b62e40560ede5e807e373ab0c8470df751dff90fe366982b8386cc1139d06ead5f8fff59cf7c00ba75507dd51c5a1867c87b3161fce7bf345f2165619a5df780b642bf69e5d15598089ae2674bffaa7a813f7cc22e728a4508343d55b1f4260cfcb770667318fcd529b21bf730ca6042713231df91189640d9340777423c186052bf57cc2a6d241ca156498f44204f98c9144ac32d6216ad77ddc507c159afe3328e1073a4024420f14bc5a1ca1ee220d9fcaae13fabcccbfb5d792e7281b2aa399f36d5955c8ba3f9d201e34f85f1eea84910031520186864d684cc1a947ed51b4b33e22e3e3e3d62ca8cdc5ba5d55bbcd89149e40360292b6b8ab1621915bf90fa5e3620fa7391a0e7652b0135a355c92654e87f79231d50d9d1c39791a01d2c62f04e01468970c63094859265c1409eae9b6a7b393648ad8dd3f761100e431198d98aff30f13a19f4ff6ed62e35a143ff0e2c16685d0e742a184d86b2b3b06d168e774a85d8f18ceca368a7f17e8bf7d4d935c1233561d07d8347c27e679ab130fe90f5656437ff9a0c8cc77481d7a28c54cf2e0435a0e8fffbfe6315afba29eccfff4631afbf911577b2e386eca26532d4c869ba83bd99436ceb0e4f29e19a10cee42543ccdabd22fabf00d2e8d2fa7ac6ecece90c2ea4ef1e000220c2e3a0819199b60085e1bd1ea33567494859dd7af4c01f828e2df56f1c1da60f893aae604bebc27891cfc2bd92a45ddcf92a3086e3b24f2d7b0fd86ae12f080e327ad4a1c53f9d37ccf66ad7e81eb04ae596568c151dfee73c31786fcbac62525afa79315981eea46bf953e8fa2d09e8ea607fd0eac3c3832f7a4469c682ad58a47ad3226d01a572af87d630267532d101501ac61981fd2859f15ab2cdd49a138d09f381d303d2392cdfa84c552155becee7414610fa7fcf57d8f08ce3381422d723d73cece0c686de3ba246377c479639f7a6e26531ffcec0843315ff1b5839e109141a42b029890e1dd29859dae8c641a62e44dcd090fd97e06b77373eefce5a82894e9b6929242a77c93235deedf81d1da4067773c6cf70170d564b5bdd806bba09ed707860295fdbfc433ca69ffec7d86de83fdbe7ec637b129021e26f7823383d87cd0a1672d33a1fb20b00178861ff42085c16fa8393ee42babdfa35842605b12bcb2110a47c5f7959f6663fde88cb62a6dbb38f8a2bfc3a8b1e7dbc0b6f86ad8f45ff41c73b4bf52e761261cb8bd5aaa95fcdd12b74c6698138fca16f7514fe9b629e83a382625f0f77b92276227ca1f359579e7ab3892632260d0154fe7a55f0097f1ae894c98070521396de7657f6f6961eed38d557d3da66aea75377a4e1f9e75eb7b8ffc575756a8a45662d55478efa3e45f4b503d3f340d090fe0b1830feb3b1dbad286e1bcb372c7ae4b570d39fa62fa7b0c05fb41d1e4940336445abf22bbfceb57a9d4ee9398adbb413f6b7633fd813cd978c14ed51fdcda572e7b839b4badc952d41f23633b9459115827ddf8e3936d48d0a3f76205d798daef24105d5c5b3bafb83ccf99bae6631fba17cf0bf27d25d67d4992c305768fd9c67cb0e2ac507a6c7472047a6f5935836231a69517a3bb3160243b43d59a97e108772d4c9be42a5f7dcdc5a774507eb5d497839ff5cb0e83dbe38b8c5a58814f6dc85d555f1d7c6c47c5925042dcd2bf6a0c3e4e9bca1aef34	ac7354567ea20658
\.


--
-- Data for Name: replaced_streams; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.replaced_streams (replica, stream) FROM stdin;
\.


--
-- Data for Name: replicas; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.replicas (id, beat, seen_at) FROM stdin;
08d0642f185ca13c	15	2026-12-29 18:56:39.284526+00
\.


--
-- Data for Name: reviews; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.reviews (id, server, kind, name, fingerprint, definition, previous, state, reported_by, opened_at, decided_by, decided_at, reason, proposed_by, loosened, replaced) FROM stdin;
1	cmdb	tool	changed	v1:795c573a4b0ed9ac7d5b9783a006ccb5ae5f94bc4df8bc68cc18637abc510ece	{"name":"changed","description":"Finds two.","inputSchema":{"type":"object"}}	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	open	{sc-5bf3d569d07459e0d9ac499b}	2026-12-29 18:56:39.404775+00	\N	\N	\N	\N	{}	\N
2	vendor	tool	changed	v1:795c573a4b0ed9ac7d5b9783a006ccb5ae5f94bc4df8bc68cc18637abc510ece	{"name":"changed","description":"Finds two.","inputSchema":{"type":"object"}}	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	open	{sc-5bf3d569d07459e0d9ac499b}	2026-12-29 18:56:39.429696+00	\N	\N	\N	\N	{}	\N
\.


--
-- Data for Name: rounds; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.rounds (replica, profile, lease_until) FROM stdin;
08d0642f185ca13c	default	2026-12-29 19:56:39.284526+00
\.


--
-- Data for Name: scans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.scans (server, release, scan, attached_at) FROM stdin;
files	ad2154a8e955c6da2cafb1119612c629895b7c315415fe920ea6c899480a7cce	{"worst": [], "counts": {}, "scanner": "osv-scanner", "scanned_at": "2026-12-29T18:56:39.114Z", "attached_by": "root"}	2026-12-29 18:56:39.141071+00
\.


--
-- Data for Name: server_health; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.server_health (server, sidecar, entry_fingerprint, fault, warning) FROM stdin;
hostile	sc-5bf3d569d07459e0d9ac499b	v1:a540ea1874dfac92ec8168532eaf505e4324b3d3af90e45877e9557c43318f1f	\N	\N
cmdb	sc-5bf3d569d07459e0d9ac499b	v1:dcd1f90a286f6eec9a0a0ca4901f18a1f9f9db7211167756ebe55a5aacca26ca	\N	\N
vendor	sc-5bf3d569d07459e0d9ac499b	v1:dfd2e484a88095dc2bbfa4b2a048b8ef73db0455880fcc59acd132f5c3aaba27	\N	\N
\.


--
-- Data for Name: servers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.servers (name, publisher, spec, approved_entry, approved_by, approved_at, version, updated_at, submitted_by, report, probes, excuses, is_deleted) FROM stdin;
crm	it-ops	{"env": {}, "tls": {"clientIdentity": "crm.pem"}, "url": "https://crm.invalid/mcp", "auth": {"type": "token-exchange", "issuer": "https://login.invalid", "audience": "crm", "clientId": "picket", "resource": "https://crm.invalid", "clientSecret": {"key": "client", "secret": "crm"}}, "trust": "trusted", "intake": {"notice": "90d", "onCall": "soc@example.com", "runbook": "https://example.com/runbook", "calledBy": ["the build farm"]}, "scopes": {"contacts:read": ["search"]}, "command": [], "package": null, "purpose": "A remote server with every setting", "sandbox": null, "timeout": "90s", "version": "2.1", "identify": false, "remember": true, "requests": ["elicitation"], "publisher": "it-ops", "sensitive": true, "mayReceive": ["cmdb"], "credentials": {"headers": {"X-Key": {"file": "crm-key"}}}, "deprecation": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}, "registryName": "com.example/crm", "versionChange": "hold", "allowPlaintext": null, "rememberFields": ["phone"], "toolsMayReceive": {"search": ["files"]}, "toolDeprecations": {}}	\N	\N	\N	1	2026-12-29 18:56:37.583603+00	{root}	\N	\N	{}	f
hostile	it-ops	{"env": {}, "tls": null, "url": "http://hostile.invalid/mcp", "trust": "untrusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "It is disconnected", "sandbox": null, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	{"trust": "untrusted", "remember": false, "requests": [], "mayReceive": [], "destination": {"remote": {"url": "http://hostile.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 18:56:38.965588+00	1	2026-12-29 18:56:37.583603+00	{root}	{"server":"hostile","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"It is disconnected\\",\\"url\\":\\"http://hostile.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T18:56:38.97Z","submitted_by":["root"],"strict":false,"seen":"213f2324ad926d1a4590acce808cee00","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 6 to 9 tools, and from about 214 to 321 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:a540ea1874df) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598970,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"hostile\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
vendor	it-ops	{"env": {}, "tls": null, "url": "http://vendor.invalid/mcp", "trust": "untrusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "A third party", "sandbox": null, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	{"trust": "untrusted", "remember": false, "requests": [], "mayReceive": [], "destination": {"remote": {"url": "http://vendor.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 18:56:38.786938+00	1	2026-12-29 18:56:37.583603+00	{root}	{"server":"vendor","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"A third party\\",\\"url\\":\\"http://vendor.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T18:56:38.792Z","submitted_by":["root"],"strict":false,"seen":"1b03d521518c17e94316ca69458fd37d","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 3 to 6 tools, and from about 107 to 214 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dfd2e484a880) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598792,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"vendor\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
files	it-ops	{"env": {"LOG": "quiet"}, "tls": null, "url": null, "trust": "trusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": ["/opt/files/run", "/srv/shared", "${TENANT}"], "package": {"name": "files", "path": "/opt/files", "digest": "sha256:0000000000000000000000000000000000000000000000000000000000000000", "version": "1.2.3"}, "purpose": "A local server with every setting", "sandbox": {"read": ["/opt/files"], "hosts": ["files.invalid:443"], "write": ["/srv/shared"]}, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {"env": {"FILES_TOKEN": {"file": "files-token"}}, "values": {"TENANT": {"env": "FILES_TENANT"}}}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": null, "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	\N	\N	\N	1	2026-12-29 18:56:37.583603+00	{root}	\N	\N	{}	f
cmdb	it-ops	{"env": {}, "tls": null, "url": "http://cmdb.invalid/mcp", "trust": "trusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "Owners of assets", "sandbox": null, "timeout": null, "version": null, "identify": true, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {"old": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	{"trust": "trusted", "identify": true, "remember": true, "requests": ["sampling", "roots", "elicitation"], "mayReceive": ["*"], "destination": {"remote": {"url": "http://cmdb.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 18:56:38.580624+00	1	2026-12-29 18:56:37.583603+00	{root}	{"server":"cmdb","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"Owners of assets\\",\\"url\\":\\"http://cmdb.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\",\\"identify\\":true,\\"trust\\":\\"trusted\\",\\"toolDeprecations\\":{\\"old\\":{\\"notice\\":\\"2026-01-01T00:00:00Z\\",\\"sunset\\":\\"2100-01-01T00:00:00Z\\",\\"replacement\\":\\"cmdb/lookup\\"}}}","examined_by":"root","examined_at":"2026-12-29T18:56:38.59Z","submitted_by":["root"],"strict":false,"seen":"659a2afcc92121738450daeab431ed13","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"ok","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 0 to 3 tools, and from about 0 to 107 tokens.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dcd1f90a286f) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798570598590,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"cmdb\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: every server","exhibit":null},{"status":"ok","text":"It may ask a client for: sampling, roots, elicitation","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sessions (digest, token_digest, expires_at) FROM stdin;
\.


--
-- Data for Name: sidecars; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sidecars (id, profile, hostname, version, stream, seen_at, policy_number, refusal, lease_until, replica, anchors, run, earlier_run, copy_run, copy_policy, copy_until, revoked_at) FROM stdin;
sc-5bf3d569d07459e0d9ac499b	default	vm	0.1.0	126177df182359d2	2026-12-29 18:56:39.301687+00	7	\N	2026-12-29 19:56:39.284+00	08d0642f185ca13c	1	f3d4a3d874e1b53f	\N	\N	\N	\N	\N
\.


--
-- Data for Name: sightings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.sightings (server, operator, seen) FROM stdin;
\.


--
-- Data for Name: signatures; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.signatures (server, release, key, change, signed_at) FROM stdin;
\.


--
-- Data for Name: spools; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.spools (sidecar, chain, seq) FROM stdin;
\.


--
-- Name: audit_chains_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audit_chains_id_seq', 3, true);


--
-- Name: audit_spans_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audit_spans_id_seq', 1, false);


--
-- Name: challenges_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.challenges_id_seq', 1, false);


--
-- Name: changes_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.changes_id_seq', 22, true);


--
-- Name: drills_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.drills_id_seq', 1, false);


--
-- Name: readings_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.readings_id_seq', 1, false);


--
-- Name: reviews_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.reviews_id_seq', 2, true);


--
-- Name: _sqlx_migrations _sqlx_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);


--
-- Name: announcements announcements_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.announcements
    ADD CONSTRAINT announcements_pkey PRIMARY KEY (key);


--
-- Name: approvals approvals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);


--
-- Name: audit_chains audit_chains_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_chains
    ADD CONSTRAINT audit_chains_pkey PRIMARY KEY (id);


--
-- Name: audit_chains audit_chains_sidecar_chain_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_chains
    ADD CONSTRAINT audit_chains_sidecar_chain_key UNIQUE (sidecar, chain);


--
-- Name: audit_horizon audit_horizon_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_horizon
    ADD CONSTRAINT audit_horizon_pkey PRIMARY KEY (only_row);


--
-- Name: audit_spans audit_spans_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_spans
    ADD CONSTRAINT audit_spans_pkey PRIMARY KEY (chain, id);


--
-- Name: callers callers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.callers
    ADD CONSTRAINT callers_pkey PRIMARY KEY (profile, name);


--
-- Name: callers callers_token_digest_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.callers
    ADD CONSTRAINT callers_token_digest_key UNIQUE (token_digest);


--
-- Name: challenges challenges_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.challenges
    ADD CONSTRAINT challenges_pkey PRIMARY KEY (id);


--
-- Name: changes changes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (id);


--
-- Name: disconnects disconnects_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.disconnects
    ADD CONSTRAINT disconnects_pkey PRIMARY KEY (id);


--
-- Name: drills drills_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.drills
    ADD CONSTRAINT drills_pkey PRIMARY KEY (id);


--
-- Name: exceptions exceptions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.exceptions
    ADD CONSTRAINT exceptions_pkey PRIMARY KEY (server, release, "check");


--
-- Name: join_tokens join_tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.join_tokens
    ADD CONSTRAINT join_tokens_pkey PRIMARY KEY (token_digest);


--
-- Name: managed managed_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.managed
    ADD CONSTRAINT managed_pkey PRIMARY KEY (kind, name);


--
-- Name: operator_tokens operator_tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.operator_tokens
    ADD CONSTRAINT operator_tokens_pkey PRIMARY KEY (id);


--
-- Name: operator_tokens operator_tokens_token_digest_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.operator_tokens
    ADD CONSTRAINT operator_tokens_token_digest_key UNIQUE (token_digest);


--
-- Name: parts parts_digest_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT parts_digest_key UNIQUE (digest);


--
-- Name: parts parts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT parts_pkey PRIMARY KEY (server);


--
-- Name: pins pins_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (server, fingerprint);


--
-- Name: policies policies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (profile);


--
-- Name: profiles profiles_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.profiles
    ADD CONSTRAINT profiles_pkey PRIMARY KEY (name);


--
-- Name: publisher_keys publisher_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.publisher_keys
    ADD CONSTRAINT publisher_keys_pkey PRIMARY KEY (publisher, id);


--
-- Name: publishers publishers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.publishers
    ADD CONSTRAINT publishers_pkey PRIMARY KEY (name);


--
-- Name: readings readings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_pkey PRIMARY KEY (id);


--
-- Name: registry registry_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.registry
    ADD CONSTRAINT registry_pkey PRIMARY KEY (only_row);


--
-- Name: replaced_streams replaced_streams_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.replaced_streams
    ADD CONSTRAINT replaced_streams_pkey PRIMARY KEY (replica, stream);


--
-- Name: replicas replicas_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);


--
-- Name: reviews reviews_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.reviews
    ADD CONSTRAINT reviews_pkey PRIMARY KEY (id);


--
-- Name: rounds rounds_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rounds
    ADD CONSTRAINT rounds_pkey PRIMARY KEY (replica, profile);


--
-- Name: scans scans_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.scans
    ADD CONSTRAINT scans_pkey PRIMARY KEY (server, release);


--
-- Name: server_health server_health_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.server_health
    ADD CONSTRAINT server_health_pkey PRIMARY KEY (server, sidecar);


--
-- Name: servers servers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (name);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (digest);


--
-- Name: sidecars sidecars_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sidecars
    ADD CONSTRAINT sidecars_pkey PRIMARY KEY (id);


--
-- Name: sightings sightings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sightings
    ADD CONSTRAINT sightings_pkey PRIMARY KEY (server, operator);


--
-- Name: signatures signatures_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.signatures
    ADD CONSTRAINT signatures_pkey PRIMARY KEY (server, release);


--
-- Name: spools spools_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.spools
    ADD CONSTRAINT spools_pkey PRIMARY KEY (sidecar, chain);


--
-- Name: announcements_unsent; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX announcements_unsent ON public.announcements USING btree (try_at) WHERE (try_at IS NOT NULL);


--
-- Name: approvals_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX approvals_by_time ON public.approvals USING btree (opened_at, id);


--
-- Name: approvals_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX approvals_open ON public.approvals USING btree (sidecar) WHERE (reported = ANY (ARRAY['pending'::text, 'granted'::text, 'denied'::text]));


--
-- Name: audit_by_arrival; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_arrival ON ONLY public.audit_records USING btree (stored_at) WHERE (whole IS NOT NULL);


--
-- Name: audit_by_call; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_call ON ONLY public.audit_records USING btree (call_id);


--
-- Name: audit_by_caller; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_caller ON ONLY public.audit_records USING btree (caller, at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_by_chain; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_chain ON ONLY public.audit_records USING btree (chain, seq);


--
-- Name: audit_by_defence; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_defence ON ONLY public.audit_records USING btree (defence, at, seq, chain) WHERE (defence IS NOT NULL);


--
-- Name: audit_by_server; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_server ON ONLY public.audit_records USING btree (server, at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_by_term; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_term ON ONLY public.audit_records USING gin (terms) WHERE (decision IS NOT NULL);


--
-- Name: audit_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_by_time ON ONLY public.audit_records USING btree (at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_records_20261228_at_seq_chain_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_at_seq_chain_idx ON public.audit_records_20261228 USING btree (at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_refusals; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_refusals ON ONLY public.audit_records USING btree (at, seq, chain) WHERE (decision = 'refused'::text);


--
-- Name: audit_records_20261228_at_seq_chain_idx1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_at_seq_chain_idx1 ON public.audit_records_20261228 USING btree (at, seq, chain) WHERE (decision = 'refused'::text);


--
-- Name: audit_records_20261228_call_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_call_id_idx ON public.audit_records_20261228 USING btree (call_id);


--
-- Name: audit_shadowed; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_shadowed ON ONLY public.audit_records USING btree (call_id) WHERE (shadowed IS NOT NULL);


--
-- Name: audit_records_20261228_call_id_idx1; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_call_id_idx1 ON public.audit_records_20261228 USING btree (call_id) WHERE (shadowed IS NOT NULL);


--
-- Name: audit_writes; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_writes ON ONLY public.audit_records USING btree (caller, at) WHERE (access = 'write'::text);


--
-- Name: audit_records_20261228_caller_at_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_caller_at_idx ON public.audit_records_20261228 USING btree (caller, at) WHERE (access = 'write'::text);


--
-- Name: audit_records_20261228_caller_at_seq_chain_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_caller_at_seq_chain_idx ON public.audit_records_20261228 USING btree (caller, at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_records_20261228_chain_seq_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_chain_seq_idx ON public.audit_records_20261228 USING btree (chain, seq);


--
-- Name: audit_records_20261228_defence_at_seq_chain_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_defence_at_seq_chain_idx ON public.audit_records_20261228 USING btree (defence, at, seq, chain) WHERE (defence IS NOT NULL);


--
-- Name: audit_records_20261228_server_at_seq_chain_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_server_at_seq_chain_idx ON public.audit_records_20261228 USING btree (server, at, seq, chain) WHERE (decision IS NOT NULL);


--
-- Name: audit_records_20261228_stored_at_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_stored_at_idx ON public.audit_records_20261228 USING btree (stored_at) WHERE (whole IS NOT NULL);


--
-- Name: audit_records_20261228_terms_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_records_20261228_terms_idx ON public.audit_records_20261228 USING gin (terms) WHERE (decision IS NOT NULL);


--
-- Name: changes_by_name; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX changes_by_name ON public.changes USING btree (name, id);


--
-- Name: disconnects_by_server; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX disconnects_by_server ON public.disconnects USING btree (server);


--
-- Name: disconnects_standing; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX disconnects_standing ON public.disconnects USING btree (server) WHERE (reconnect IS NULL);


--
-- Name: reviews_by_server; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX reviews_by_server ON public.reviews USING btree (server, id);


--
-- Name: reviews_open; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX reviews_open ON public.reviews USING btree (id) WHERE (state = 'open'::text);


--
-- Name: reviews_proposed; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX reviews_proposed ON public.reviews USING btree (kind, name) WHERE ((state = 'open'::text) AND (proposed_by IS NOT NULL));


--
-- Name: reviews_standing; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX reviews_standing ON public.reviews USING btree (server, fingerprint) WHERE (state = ANY (ARRAY['open'::text, 'rejected'::text]));


--
-- Name: server_faults; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX server_faults ON public.server_health USING btree (server, sidecar) WHERE ((fault IS NOT NULL) OR (warning IS NOT NULL));


--
-- Name: server_health_by_sidecar; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX server_health_by_sidecar ON public.server_health USING btree (sidecar);


--
-- Name: sidecars_revoked; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sidecars_revoked ON public.sidecars USING btree (revoked_at) WHERE (revoked_at IS NOT NULL);


--
-- Name: audit_records_20261228_at_seq_chain_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_time ATTACH PARTITION public.audit_records_20261228_at_seq_chain_idx;


--
-- Name: audit_records_20261228_at_seq_chain_idx1; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_refusals ATTACH PARTITION public.audit_records_20261228_at_seq_chain_idx1;


--
-- Name: audit_records_20261228_call_id_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_call ATTACH PARTITION public.audit_records_20261228_call_id_idx;


--
-- Name: audit_records_20261228_call_id_idx1; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_shadowed ATTACH PARTITION public.audit_records_20261228_call_id_idx1;


--
-- Name: audit_records_20261228_caller_at_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_writes ATTACH PARTITION public.audit_records_20261228_caller_at_idx;


--
-- Name: audit_records_20261228_caller_at_seq_chain_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_caller ATTACH PARTITION public.audit_records_20261228_caller_at_seq_chain_idx;


--
-- Name: audit_records_20261228_chain_seq_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_chain ATTACH PARTITION public.audit_records_20261228_chain_seq_idx;


--
-- Name: audit_records_20261228_defence_at_seq_chain_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_defence ATTACH PARTITION public.audit_records_20261228_defence_at_seq_chain_idx;


--
-- Name: audit_records_20261228_server_at_seq_chain_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_server ATTACH PARTITION public.audit_records_20261228_server_at_seq_chain_idx;


--
-- Name: audit_records_20261228_stored_at_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_arrival ATTACH PARTITION public.audit_records_20261228_stored_at_idx;


--
-- Name: audit_records_20261228_terms_idx; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.audit_by_term ATTACH PARTITION public.audit_records_20261228_terms_idx;


--
-- Name: changes append_only; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.changes FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_rewrite();


--
-- Name: sidecars replaced; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER replaced AFTER UPDATE ON public.sidecars FOR EACH ROW WHEN ((old.stream <> new.stream)) EXECUTE FUNCTION public.note_replaced_stream();


--
-- Name: callers callers_profile_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.callers
    ADD CONSTRAINT callers_profile_fkey FOREIGN KEY (profile) REFERENCES public.profiles(name);


--
-- Name: challenges challenges_publisher_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.challenges
    ADD CONSTRAINT challenges_publisher_fkey FOREIGN KEY (publisher) REFERENCES public.publishers(name);


--
-- Name: exceptions exceptions_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.exceptions
    ADD CONSTRAINT exceptions_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: join_tokens join_tokens_profile_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.join_tokens
    ADD CONSTRAINT join_tokens_profile_fkey FOREIGN KEY (profile) REFERENCES public.profiles(name);


--
-- Name: managed managed_review_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.managed
    ADD CONSTRAINT managed_review_fkey FOREIGN KEY (review) REFERENCES public.reviews(id);


--
-- Name: parts parts_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.parts
    ADD CONSTRAINT parts_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: pins pins_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: policies policies_profile_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.policies
    ADD CONSTRAINT policies_profile_fkey FOREIGN KEY (profile) REFERENCES public.profiles(name);


--
-- Name: publisher_keys publisher_keys_publisher_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.publisher_keys
    ADD CONSTRAINT publisher_keys_publisher_fkey FOREIGN KEY (publisher) REFERENCES public.publishers(name);


--
-- Name: readings readings_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.readings
    ADD CONSTRAINT readings_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: reviews reviews_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.reviews
    ADD CONSTRAINT reviews_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: rounds rounds_replica_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.rounds
    ADD CONSTRAINT rounds_replica_fkey FOREIGN KEY (replica) REFERENCES public.replicas(id) ON DELETE CASCADE;


--
-- Name: scans scans_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.scans
    ADD CONSTRAINT scans_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: server_health server_health_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.server_health
    ADD CONSTRAINT server_health_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: server_health server_health_sidecar_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.server_health
    ADD CONSTRAINT server_health_sidecar_fkey FOREIGN KEY (sidecar) REFERENCES public.sidecars(id) ON DELETE CASCADE;


--
-- Name: servers servers_publisher_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_publisher_fkey FOREIGN KEY (publisher) REFERENCES public.publishers(name);


--
-- Name: sightings sightings_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sightings
    ADD CONSTRAINT sightings_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: signatures signatures_server_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.signatures
    ADD CONSTRAINT signatures_server_fkey FOREIGN KEY (server) REFERENCES public.servers(name);


--
-- Name: spools spools_sidecar_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.spools
    ADD CONSTRAINT spools_sidecar_fkey FOREIGN KEY (sidecar) REFERENCES public.sidecars(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


