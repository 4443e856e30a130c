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
1	registry	2026-12-29 19:20:32.920928+00	t	\\x7a606d82fff721d49374c36eefb9135e949f54f66fdfe539dfe6470f661f8cd5ca0ba176821380de250e142f7c86bb67	58713191
2	evidence	2026-12-29 19:20:32.981689+00	t	\\xb7fc94fbd3e515fd82f24be1797e81c0a05c29e5f21b718eb7b8177b7ab521db1413f5a646d3af1938fe1f249a42d0f9	32090758
3	tokens	2026-12-29 19:20:33.015814+00	t	\\x9f18112796b4c507f991f39f50a6ed1ae38a91da4fbfe8c219315283032f3ac2744c394f4adcd551fc4d9d43c6dee313	18656269
4	fleet	2026-12-29 19:20:33.036266+00	t	\\xeb452649be598b77fbe94b77fee81012be63bb0a7ef1399ac1692e95d23aa58a7d1b5061df7c28e02a3faf02c5b88ac9	56772093
5	audit	2026-12-29 19:20:33.095294+00	t	\\x88cd3cda70042f682eaa081edcbbb15a79a1b3d302775d16568791479710a97d6fdf8291d45110deb30ba834672d9933	26775086
\.


--
-- Data for Name: announcements; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.announcements (key, server, body, due_at, try_at) FROM stdin;
0f305d629b5f31916bcd183f19cef000ebce3f002925c10349b8643529e677ec	crm	{"name": "crm", "text": "Picket: server `crm` is deprecated, with its sunset at 2100-01-01T12:00:00Z. See `picket deprecation list`.", "event": "deprecation.notice", "details": {"tool": null, "window": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}}}	2099-01-01 00:00:00+00	2099-01-01 00:00:00+00
62fa571b15c6aef10e6dff15d5170df82d106a011dde0f5b8e4c15908ba44ef0	crm	{"name": "crm", "text": "Picket: server `crm` has reached its sunset, and is refused.", "event": "deprecation.sunset", "details": {"tool": null, "window": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}}}	2100-01-01 12:00:00+00	2100-01-01 12:00:00+00
4c46e404299afa58f9d6dc5ce05ac7d05028ef8ad7c393de95cd2c62be2eb601	cmdb	{"name": "cmdb", "text": "Picket: tool `old` of `cmdb` is deprecated, with its sunset at 2100-01-01T00:00:00Z. See `picket deprecation list`.", "event": "deprecation.notice", "details": {"tool": "old", "window": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	2026-12-29 19:20:34.51+00	2026-12-29 19:20:34.51+00
515033c28802b88b4abacd9ca24bac0850c382848f5291b6a1d0c35c3100c127	cmdb	{"name": "cmdb", "text": "Picket: tool `old` of `cmdb` has reached its sunset, and is refused.", "event": "deprecation.sunset", "details": {"tool": "old", "window": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	2100-01-01 00:00:00+00	2100-01-01 00:00:00+00
0d1abd8c269682a4178e7e02eea38d5754764a7de6f5426b716ba3f53e205587	\N	{"name": "cmdb", "text": "Picket: server `cmdb` has changed. See `picket review show 1`.", "event": "review.opened", "reviews": [1], "proposed_by": null}	2026-12-29 19:20:35.646+00	2026-12-29 19:20:35.646+00
014c6da7092590e2c699037835253fc03d515d2bcc24406683e98c505724172f	\N	{"name": "vendor", "text": "Picket: server `vendor` has changed. See `picket review show 2`.", "event": "review.opened", "reviews": [2], "proposed_by": null}	2026-12-29 19:20:35.728+00	2026-12-29 19:20:35.728+00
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
2	sc-81ee51f04d3eeb7ba86d1d7b	default	a8644eaacbec3ffd	3	{"owner":{"sidecar":"sc-81ee51f04d3eeb7ba86d1d7b","profile":"default","chain":"a8644eaacbec3ffd"},"previous":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"previous_at":0,"after":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"last":{"seq":3,"hash":"aa85d1ba348ac2ca57ee8df7fbaf39f179daea639f8857c12eabbc28ebfd5775"},"last_at":1798572035590,"refiled":{"seq":0,"hash":"0000000000000000000000000000000000000000000000000000000000000000"},"is_closed":false,"follows_forgery":false}	\\x16614f76cd7f99359546f8b006747fe553ab027d8e03322cd4c00e1a10dccc336ae957852643bd08192710806d55a56e32e48d612208c82fa0d1400e3a3cd50f	0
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
2	1	2026-12-29 19:20:35.573+00	2026-12-29 19:20:35.585932+00	\\x5cebbe415e8418ebccfb77046bda6be70618eead4660148b429f0c214ca2ddcc	{"decision":{"id":"3c36c67ff0f3bb7b280d","time":1798572035573,"policy":7,"caller":"agent","method":"tools/call","server":"cmdb","tool":"lookup","access":"read","arguments":{"asset":"pay-api-007","password":"[REDACTED:password:picket-32c0f1]"},"decision":"allowed","defence":null,"reason":null}}	3c36c67ff0f3bb7b280d	allowed	cmdb	lookup	agent	\N	read	\N	f	t	\N	\N	{-1792716127,-1459841393,-161098640,208083802,384301880,866252756,1632593824,1763332862,1790214633}
2	2	2026-12-29 19:20:35.584+00	2026-12-29 19:20:35.672765+00	\\x5e285184b2ddfd0c3bc205d1306262d03df3f0cf48c68aa277cc8807278c7332	{"outcome":{"id":"3c36c67ff0f3bb7b280d","time":1798572035584,"outcome":"ok","bytes":114}}	3c36c67ff0f3bb7b280d	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
2	3	2026-12-29 19:20:35.59+00	2026-12-29 19:20:35.672765+00	\\xaa85d1ba348ac2ca57ee8df7fbaf39f179daea639f8857c12eabbc28ebfd5775	{"decision":{"id":"114fa91ee95016145286","time":1798572035590,"policy":7,"caller":"agent","method":"tools/call","server":"vendor","tool":"lookup","access":"read","arguments":{"phone":"[egress:ddb80ef432522ddd]"},"decision":"refused","defence":"egress","reason":"it holds a value from server cmdb, which server vendor may not receive"}}	114fa91ee95016145286	refused	vendor	lookup	agent	egress	read	\N	f	t	\N	\N	{-1953317357,812640007,916953352,1763332862}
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
default	agent	fefedcd92bedc248ff3bea6c5d8a7fc73268b9eeea65bea86209df6ca64158af	root	2026-12-29 19:20:33.716466+00	\N	{}
default	triage	d8728bfe8891529b87ed336ff8651bf5f7b6f731ce5210422fc73acef703abd3	root	2026-12-29 19:20:35.395141+00	north	{soc}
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
1	2026-12-29 19:20:33.196823+00	(control plane)	give-token	operator	root	it was started so	\N	{"id":"startup"}
2	2026-12-29 19:20:33.196823+00	(control plane)	start	registry	settings	it was started so	\N	{"intake":"advisory","allowPrivate":["127.0.0.0/8","::1/128","10.0.0.0/8","172.16.0.0/12","192.168.0.0/16","100.64.0.0/10","fc00::/7"],"scanLifetime":"30d","openCatalog":true}
3	2026-12-29 19:20:33.453113+00	root	create	publisher	it-ops	\N	\N	{"contact":"it-ops@example.com","domain":"example.com"}
4	2026-12-29 19:20:33.453113+00	root	create	server	cmdb	\N	\N	{"publisher":"it-ops","purpose":"Owners of assets","url":"http://cmdb.invalid/mcp","allowPlaintext":"a sample","identify":true,"trust":"trusted","toolDeprecations":{"old":{"notice":"2026-01-01T00:00:00Z","sunset":"2100-01-01T00:00:00Z","replacement":"cmdb/lookup"}}}
5	2026-12-29 19:20:33.453113+00	root	create	server	vendor	\N	\N	{"publisher":"it-ops","purpose":"A third party","url":"http://vendor.invalid/mcp","allowPlaintext":"a sample"}
6	2026-12-29 19:20:33.453113+00	root	create	server	hostile	\N	\N	{"publisher":"it-ops","purpose":"It is disconnected","url":"http://hostile.invalid/mcp","allowPlaintext":"a sample"}
7	2026-12-29 19:20:33.453113+00	root	create	server	crm	\N	\N	{"publisher":"it-ops","purpose":"A remote server with every setting","version":"2.1","registryName":"com.example/crm","url":"https://crm.invalid/mcp","tls":{"clientIdentity":"crm.pem"},"credentials":{"headers":{"X-Key":{"file":"crm-key"}}},"auth":{"type":"token-exchange","issuer":"https://login.invalid","clientId":"picket","clientSecret":{"secret":"crm","key":"client"},"resource":"https://crm.invalid","audience":"crm"},"trust":"trusted","sensitive":true,"remember":true,"rememberFields":["phone"],"mayReceive":["cmdb"],"toolsMayReceive":{"search":["files"]},"requests":["elicitation"],"timeout":"90s","scopes":{"contacts:read":["search"]},"intake":{"calledBy":["the build farm"],"notice":"90d","onCall":"soc@example.com","runbook":"https://example.com/runbook"},"versionChange":"hold","deprecation":{"notice":"2099-01-01T00:00:00Z","sunset":"2100-01-01T12:00:00Z","replacement":"cmdb"}}
8	2026-12-29 19:20:33.453113+00	root	create	server	files	\N	\N	{"publisher":"it-ops","purpose":"A local server with every setting","command":["/opt/files/run","/srv/shared","${TENANT}"],"env":{"LOG":"quiet"},"package":{"name":"files","version":"1.2.3","path":"/opt/files","digest":"sha256:0000000000000000000000000000000000000000000000000000000000000000"},"sandbox":{"read":["/opt/files"],"write":["/srv/shared"],"hosts":["files.invalid:443"]},"credentials":{"env":{"FILES_TOKEN":{"file":"files-token"}},"values":{"TENANT":{"env":"FILES_TENANT"}}},"trust":"trusted"}
9	2026-12-29 19:20:33.453113+00	root	create	profile	default	\N	\N	{"servers":["cmdb","vendor","hostile"],"egress":{"rememberFor":"366d"}}
10	2026-12-29 19:20:33.453113+00	root	create	profile	support	\N	\N	{"servers":["crm","files"],"tools":{"crm":["search"]},"methods":["example/ping"],"auth":"oidc","oidc":{"issuer":"https://login.invalid","audience":"https://sidecar.invalid/mcp","userClaim":"email","agentClaim":"azp","tenantClaim":"org","groupsClaim":"realm.roles","scopes":{"read":["*/@read"]},"firstScopes":["read"]},"origins":["https://app.example.com"],"serviceAccounts":["support/*"],"agentHosts":["api.example.com:443"],"approvals":"all","approver":"second-person","egress":{"action":"ask","rememberFor":"12h","trustTyped":true},"redaction":{"patterns":["CASE-(?<secret>[0-9]+)"],"personal":["email","phone","card","iban","ssn"]},"rules":"permit(principal, action, resource);","quotas":{"caller":{"calls":600,"per":"1m"},"user":{"calls":600,"per":"1m"},"agent":{"calls":600,"per":"1m"},"groups":{"interns":{"calls":60,"per":"1m"}},"tenant":{"calls":6000,"per":"1m"}},"budget":{"servers":5,"tools":50,"tokens":20000},"search":true,"audit":{"results":true,"central":true},"fencing":false,"defences":{"schemas":"shadow"},"nameLimit":48,"lease":"15m","recheck":"30s"}
11	2026-12-29 19:20:33.716466+00	root	give-token	caller	agent	\N	\N	{"profile":"default","tenant":null,"groups":null}
12	2026-12-29 19:20:33.74704+00	root	give-join-token	profile	default	\N	\N	{"lifetime":"10m"}
13	2026-12-29 19:20:34.015795+00	root	change	registry	settings	\N	\N	{"sidecarUrl":"http://127.0.0.1:45059"}
14	2026-12-29 19:20:34.472197+00	root	approve	server	cmdb	\N	\N	{"server":"cmdb","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"Owners of assets\\",\\"url\\":\\"http://cmdb.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\",\\"identify\\":true,\\"trust\\":\\"trusted\\",\\"toolDeprecations\\":{\\"old\\":{\\"notice\\":\\"2026-01-01T00:00:00Z\\",\\"sunset\\":\\"2100-01-01T00:00:00Z\\",\\"replacement\\":\\"cmdb/lookup\\"}}}","examined_by":"root","examined_at":"2026-12-29T19:20:34.482Z","submitted_by":["root"],"strict":false,"seen":"659a2afcc92121738450daeab431ed13","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"ok","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 0 to 3 tools, and from about 0 to 107 tokens.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dcd1f90a286f) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034482,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"cmdb\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: every server","exhibit":null},{"status":"ok","text":"It may ask a client for: sampling, roots, elicitation","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
15	2026-12-29 19:20:34.719559+00	root	approve	server	vendor	\N	\N	{"server":"vendor","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"A third party\\",\\"url\\":\\"http://vendor.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T19:20:34.732Z","submitted_by":["root"],"strict":false,"seen":"1b03d521518c17e94316ca69458fd37d","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 3 to 6 tools, and from about 107 to 214 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dfd2e484a880) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034732,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"vendor\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
16	2026-12-29 19:20:34.977149+00	root	approve	server	hostile	\N	\N	{"server":"hostile","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"It is disconnected\\",\\"url\\":\\"http://hostile.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T19:20:34.985Z","submitted_by":["root"],"strict":false,"seen":"213f2324ad926d1a4590acce808cee00","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 6 to 9 tools, and from about 214 to 321 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:a540ea1874df) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034985,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"hostile\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}
17	2026-12-29 19:20:35.16653+00	root	give-token	operator	rita	\N	\N	{"id":"tok-bf2ef91bca74","operator":"rita","roles":["reviewer","responder"],"created_by":"root","created_at":"2026-12-29T19:20:35.16653Z","expires_at":"2027-01-28T19:20:35.16653Z","revoked_at":null}
18	2026-12-29 19:20:35.209331+00	rita	except	server	vendor	sample	\N	{"checks":["scan"],"until":"2026-12-30T19:20:35Z"}
19	2026-12-29 19:20:35.301635+00	root	attach-scan	server	files	\N	\N	{"scanner":"osv-scanner","scanned_at":"2026-12-29T19:20:35.242Z","attached_by":"root","counts":{},"worst":[]}
20	2026-12-29 19:20:35.355345+00	root	attest	publisher	it-ops	sample	\N	{"contact":"it-ops@example.com","domain":"example.com"}
21	2026-12-29 19:20:35.395141+00	root	give-token	caller	triage	\N	\N	{"profile":"default","tenant":"north","groups":["soc"]}
22	2026-12-29 19:20:35.464477+00	root	disconnect	server	hostile	sample	\N	{"kind":"server","server":"hostile"}
\.


--
-- Data for Name: disconnects; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.disconnects (id, server, statement, reconnect, is_drill) FROM stdin;
bce7525af8b885dfa01058fee312cbe4	hostile	{"at": "2026-12-29T19:20:35.466Z", "by": "root", "id": "bce7525af8b885dfa01058fee312cbe4", "reason": "sample", "target": {"kind": "server", "server": "hostile"}}	\N	f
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
vendor	95352cf8806af5ce39ff6e4a5012322d5e4c36c4c5fd923b54df101e2b98698f	scan	sample	rita	2026-12-29 19:20:35.209331+00	2026-12-30 19:20:35+00
\.


--
-- Data for Name: join_tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.join_tokens (token_digest, profile, expires_at) FROM stdin;
9c3af071a2c77620882e715b0bfcc8d9e26eb7e34c1fe9dab254e4dda43db102	default	2026-12-29 19:30:33.74704+00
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
startup	root	{administrator}	1da2e38909b47fe78d044503ec715b69f6ef125daa2f319d0ded9ae7c515d1c0	(control plane)	2026-12-29 19:20:33.196823+00	\N	\N	{}
tok-bf2ef91bca74	rita	{reviewer,responder}	5100964e01d07f26107654efbd9e7d8bc92397fcd4b0bc9149d64c2ebfe163cd	root	2026-12-29 19:20:35.16653+00	2027-01-28 19:20:35.16653+00	\N	{}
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
cmdb	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.472197+00	pass	[]	\N	\N
cmdb	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.472197+00	pass	[]	\N	\N
cmdb	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.472197+00	pass	[]	\N	\N
cmdb	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 19:20:34.472197+00	pass	[]	\N	\N
vendor	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.719559+00	pass	[]	\N	\N
vendor	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.719559+00	pass	[]	\N	\N
vendor	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.719559+00	pass	[]	\N	\N
vendor	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 19:20:34.719559+00	pass	[]	\N	\N
hostile	tool	lookup	v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4	{"name":"lookup","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.977149+00	pass	[]	\N	\N
hostile	tool	old	v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f	{"name":"old","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.977149+00	pass	[]	\N	\N
hostile	tool	changed	v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	read	root	2026-12-29 19:20:34.977149+00	pass	[]	\N	\N
hostile	version	version	v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743	{"protocol":"2026-07-28","server":"1"}	read	root	2026-12-29 19:20:34.977149+00	pass	[]	\N	\N
\.


--
-- Data for Name: policies; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.policies (profile, number, digest, statement, signature, lease_seconds, servers, disconnects, footprint) FROM stdin;
support	1	484cc7f675beeef1c937ef11bf6fd9f1320ec771076de78c4056403db74e7845	{"profile":"support","number":1,"settings":{"auth":"oidc","origins":["https://app.example.com"],"nameLimit":48,"off":["fencing"],"approvals":"all","egress":"ask","rememberSeconds":43200,"egressResetAt":0,"methods":["example/ping"],"recheckSeconds":30,"shadow":["schemas"],"oidc":{"issuer":"https://login.invalid","audience":"https://sidecar.invalid/mcp","userClaim":"email","agentClaim":"azp","tenantClaim":"org","groupsClaim":"realm.roles","scopes":{"read":["*/@read"]},"firstScopes":["read"]},"approver":"second-person","trustTyped":true,"redaction":{"patterns":["CASE-(?<secret>[0-9]+)"],"personal":["email","phone","card","iban","ssn"]},"rules":"permit(principal, action, resource);","callerQuota":{"calls":600,"seconds":60},"tenantQuota":{"calls":6000,"seconds":60},"userQuota":{"calls":600,"seconds":60},"agentQuota":{"calls":600,"seconds":60},"groupQuotas":{"interns":{"calls":60,"seconds":60}},"search":true,"keepResults":true,"centralAudit":true,"serviceAccounts":["support/*"],"agentHosts":["api.example.com:443"]},"callers":{},"servers":[{"part":"11558150836a59e266a88cf8a7f5054ec5284749f52e4328c24735402445d491","tools":["search"]},{"part":"2b629f583ecc846af8f8a7a36bc3ebbe911c1ae8b5cba6b43f7480fe6a4c63d7"}],"disconnects":[]}	\\xcb963f0353fc631dfb80b846826476f87fe437782f34cb4ad5a0661f5eabea939ee63a04bace448d38e4a48a0072b732fbc55751224f80c8225513d8b6f5910e	900	{crm,files}	{}	{"tools": 2, "tokens": 164, "servers": 2}
default	7	5cdc715eb3e1863658de7e117254891d1bbb618940dc069a19c8fbc14abe5cc2	{"profile":"default","number":7,"settings":{"auth":"token","origins":[],"nameLimit":64,"off":[],"approvals":"writes","egress":"refuse","rememberSeconds":31622400,"egressResetAt":0,"methods":[],"recheckSeconds":60,"shadow":[],"oidc":null,"approver":"caller","trustTyped":false,"redaction":{"patterns":[],"personal":[]},"rules":null,"callerQuota":null,"tenantQuota":null,"userQuota":null,"agentQuota":null,"groupQuotas":{},"search":false,"keepResults":false,"centralAudit":false,"serviceAccounts":[],"agentHosts":[]},"callers":{"d8728bfe8891529b87ed336ff8651bf5f7b6f731ce5210422fc73acef703abd3":{"name":"triage","tenant":"north","groups":["soc"]},"fefedcd92bedc248ff3bea6c5d8a7fc73268b9eeea65bea86209df6ca64158af":{"name":"agent","tenant":null,"groups":[]}},"servers":[{"part":"146552c1dbbf1bef38566355b4b5821890586e206aaa3724fcd2d5131f6d8d41"},{"part":"b9294c2e3086116b6218e7ffae57614ed1e18c44532ed19cc05839a3b99e71c5"},{"part":"c01154959e90e0001b6783c423a82796bfa2522f4c3d21957862cca9231cda06"}],"disconnects":[{"statement":"{\\"id\\":\\"bce7525af8b885dfa01058fee312cbe4\\",\\"target\\":{\\"kind\\":\\"server\\",\\"server\\":\\"hostile\\"},\\"reason\\":\\"sample\\",\\"by\\":\\"root\\",\\"at\\":\\"2026-12-29T19:20:35.466Z\\"}","signature":"8cdbb02e57d456b2c3eaf8058d1bba99bbba198189b87839a35bc39d5277e1feb7f0b5a5ddbf871ea2488b38818a5ea1ee03c8ea892f4c0d0996ce59f7f1450b"}]}	\\xfb482c568649d1ff818005a61b29de830351bc7c765fd9b0da4a039dce6f383dd3468745aab09f87cbb98fcd8b9133df293ceb129679055b54ed41a07a83d601	3600	{cmdb,vendor,hostile}	{bce7525af8b885dfa01058fee312cbe4}	{"tools": 9, "tokens": 321, "servers": 3}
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
it-ops	{"domain": "example.com", "contact": "it-ops@example.com"}	1	{"at": "2026-12-29T19:20:35.357Z", "by": "root", "reason": "sample"}	\N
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
t	7	http://127.0.0.1:45059	\\x7d1780821051463ab338371b43f3c740221c64fa2fecd3b393690d9d32d08d6da259519e50ccef97124afd073789b99e10acdc245ac4b2fbc03453029f6c341c1267f3f837242234aa7bab89faae49387448e418ce3915f5adb7b93f4b2ef25c7d6c3519481cee2983ef31774579b4c22be1d207c4e1d558fc8fff09a0f3b3f48b64d2e4505fe41a2fbbf2e83d986c0db9aa5ef0027dec97da3e5e974efbc540574009ce48a22b285155eab7484e66257cfa396b945ff6c16d839b8ecf7ffc8335faa146378256dfd1d99de8636569ad1b7d8ead98a2ffa2aeda3d0e86fd9c42a1f0e1eba5c06bdfedd004cacb0757f9a335592e70ac1166697b01826afa022c9187e91c0d41cfcf546a58d0411d14095edd059d8360ef182767d7a204536de6b466e09ae11f585efb6c4ccad9b36013cc7b12c8843ffafe5e992681e1c3da95c68992107f1f201b99f075c2b5d0c68c43600995c5d5225e0968ca2e3a16ff6d31d66e8675f16f7da9a1dc5c38ed8063ee7406fb100e91e7e1d1b3b4cc8a77149e009d5dd1cc234da613a31d620dc5e79c3c8708f24e80fd874f4a8af6635124e7813378bc359df0a06a9f90dcffe8d9c3389e7cc056a222b346ba5e6632dd0373c12f4b3413af6098a230152bf289f797d07c693e2de13283bcec2cf9d37101777b0fb90c222c1ed8fdc3f4ef3a44536e0012f2cf98b84782eacc1b87df340e6753332e2a11aac43a2398ac67321c6c9fa4ce65a7c229a766df47ea76c714028f3d0cd8bf88848f21b9280bca5189979c652ba825b194eccda9de7974965addfaf6f78f7d06f583db2217dfd1408f3b814b88e61bb3af54bfbaba0eb5978c352a0d9afe6d4b6c60bd5085234af7a0219da5818639406b92612cc969f0337522157677b1368064ce0be102c9331c0a2e7ca5ccb795e938f0fa2b9b3ec12f81329c301c68c91c4b15b801bdfe5b3506b4d2ae4a73dec72ccfae33be145643c3d3214dbd64d957de2275c1b7ad1e4e76ceb99256a6d310e27e89b9d634de76c06ef5c0048e5ef024b5b41bd0e464e0480ffec2620a459e8b954470327b0ff909fd17db2bea56b2d4424e22ae3165631eaaebaf1ff060ecb3ccf269368089e3cd8d486740e750ccdf616c533e8ba9ab5e6d56f70901be000ddbc0c28e736b97d64362ee7f61222f5b8cc11c66a222b0d7c9e4acfb5e8862365b4ae4c75b7f5b3da425ad8eec698bda634324eb9030bda805eb8d92a0feba2f7f0be7f67dfe4f048544dbafccc62feffacedf5aafa401f4ce06ea584878092c98c81e1f07357106e02db89fafd75c7e9aad8d30adaebd5164ba589103b41630cc9ca0f9e492f9e457d33228fd5e3af8f3faca8ac37fce4ac35cb98d583e0396a25fb80e449f4b0efed3a63b48a9a09f87a98f5528eea6a4ca2afe2926086c1fde691014d78fedfbc2e647f93abcb41b52e13b8d57ce1ee196f597a49839a7ce881958017368a34c8192227ea92f17c33fefe8babfad76870f8b1611d8d140ca03fe4530f86caa230e56ff336c37d3b21fd176faf164f54006a6c4e434bcd120c813df1e271f292bc6abb47d46664b57fc2a8bcd259be6848a0f088231b154d28dafa98a8c8f3a938c2d7f7672e4f35e8129db24cd5f2ff96408a595e37d88d54a2a863f894f2243e2908f8c28bd7774d3a16c3229426b5b2786bc8b45994e21c8d5989d3d40bc8863d77d15a83c88e5d24b7ddac6893e5d7426ff6e84614435723d21948991c8a5d9690347337d74c4	ab84a852547323ae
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
bdc63696ad268ff5	15	2026-12-29 19:20:35.478872+00
\.


--
-- Data for Name: reviews; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.reviews (id, server, kind, name, fingerprint, definition, previous, state, reported_by, opened_at, decided_by, decided_at, reason, proposed_by, loosened, replaced) FROM stdin;
1	cmdb	tool	changed	v1:795c573a4b0ed9ac7d5b9783a006ccb5ae5f94bc4df8bc68cc18637abc510ece	{"name":"changed","description":"Finds two.","inputSchema":{"type":"object"}}	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	open	{sc-81ee51f04d3eeb7ba86d1d7b}	2026-12-29 19:20:35.630153+00	\N	\N	\N	\N	{}	\N
2	vendor	tool	changed	v1:795c573a4b0ed9ac7d5b9783a006ccb5ae5f94bc4df8bc68cc18637abc510ece	{"name":"changed","description":"Finds two.","inputSchema":{"type":"object"}}	{"name":"changed","description":"Finds an owner, é.","inputSchema":{"type":"object","maxProperties":1.0e1},"annotations":{"readOnlyHint":true}}	open	{sc-81ee51f04d3eeb7ba86d1d7b}	2026-12-29 19:20:35.721123+00	\N	\N	\N	\N	{}	\N
\.


--
-- Data for Name: rounds; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.rounds (replica, profile, lease_until) FROM stdin;
bdc63696ad268ff5	default	2026-12-29 20:20:35.478872+00
\.


--
-- Data for Name: scans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.scans (server, release, scan, attached_at) FROM stdin;
files	ad2154a8e955c6da2cafb1119612c629895b7c315415fe920ea6c899480a7cce	{"worst": [], "counts": {}, "scanner": "osv-scanner", "scanned_at": "2026-12-29T19:20:35.242Z", "attached_by": "root"}	2026-12-29 19:20:35.301635+00
\.


--
-- Data for Name: server_health; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.server_health (server, sidecar, entry_fingerprint, fault, warning) FROM stdin;
hostile	sc-81ee51f04d3eeb7ba86d1d7b	v1:a540ea1874dfac92ec8168532eaf505e4324b3d3af90e45877e9557c43318f1f	\N	\N
cmdb	sc-81ee51f04d3eeb7ba86d1d7b	v1:dcd1f90a286f6eec9a0a0ca4901f18a1f9f9db7211167756ebe55a5aacca26ca	\N	\N
vendor	sc-81ee51f04d3eeb7ba86d1d7b	v1:dfd2e484a88095dc2bbfa4b2a048b8ef73db0455880fcc59acd132f5c3aaba27	\N	\N
\.


--
-- Data for Name: servers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.servers (name, publisher, spec, approved_entry, approved_by, approved_at, version, updated_at, submitted_by, report, probes, excuses, is_deleted) FROM stdin;
crm	it-ops	{"env": {}, "tls": {"clientIdentity": "crm.pem"}, "url": "https://crm.invalid/mcp", "auth": {"type": "token-exchange", "issuer": "https://login.invalid", "audience": "crm", "clientId": "picket", "resource": "https://crm.invalid", "clientSecret": {"key": "client", "secret": "crm"}}, "trust": "trusted", "intake": {"notice": "90d", "onCall": "soc@example.com", "runbook": "https://example.com/runbook", "calledBy": ["the build farm"]}, "scopes": {"contacts:read": ["search"]}, "command": [], "package": null, "purpose": "A remote server with every setting", "sandbox": null, "timeout": "90s", "version": "2.1", "identify": false, "remember": true, "requests": ["elicitation"], "publisher": "it-ops", "sensitive": true, "mayReceive": ["cmdb"], "credentials": {"headers": {"X-Key": {"file": "crm-key"}}}, "deprecation": {"notice": "2099-01-01T00:00:00Z", "sunset": "2100-01-01T12:00:00Z", "replacement": "cmdb"}, "registryName": "com.example/crm", "versionChange": "hold", "allowPlaintext": null, "rememberFields": ["phone"], "toolsMayReceive": {"search": ["files"]}, "toolDeprecations": {}}	\N	\N	\N	1	2026-12-29 19:20:33.453113+00	{root}	\N	\N	{}	f
hostile	it-ops	{"env": {}, "tls": null, "url": "http://hostile.invalid/mcp", "trust": "untrusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "It is disconnected", "sandbox": null, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	{"trust": "untrusted", "remember": false, "requests": [], "mayReceive": [], "destination": {"remote": {"url": "http://hostile.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 19:20:34.977149+00	1	2026-12-29 19:20:33.453113+00	{root}	{"server":"hostile","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"It is disconnected\\",\\"url\\":\\"http://hostile.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T19:20:34.985Z","submitted_by":["root"],"strict":false,"seen":"213f2324ad926d1a4590acce808cee00","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 6 to 9 tools, and from about 214 to 321 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"vendor/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:a540ea1874df) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034985,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"hostile\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
vendor	it-ops	{"env": {}, "tls": null, "url": "http://vendor.invalid/mcp", "trust": "untrusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "A third party", "sandbox": null, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	{"trust": "untrusted", "remember": false, "requests": [], "mayReceive": [], "destination": {"remote": {"url": "http://vendor.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 19:20:34.719559+00	1	2026-12-29 19:20:33.453113+00	{root}	{"server":"vendor","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"A third party\\",\\"url\\":\\"http://vendor.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\"}","examined_by":"root","examined_at":"2026-12-29T19:20:34.732Z","submitted_by":["root"],"strict":false,"seen":"1b03d521518c17e94316ca69458fd37d","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"warning","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 3 to 6 tools, and from about 107 to 214 tokens.","exhibit":null},{"status":"warning","text":"cmdb/changed has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/lookup has the name of one of these tools.","exhibit":null},{"status":"warning","text":"cmdb/old has the name of one of these tools.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dfd2e484a880) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034732,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"vendor\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: none","exhibit":null},{"status":"ok","text":"It may ask a client for: none","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
files	it-ops	{"env": {"LOG": "quiet"}, "tls": null, "url": null, "trust": "trusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": ["/opt/files/run", "/srv/shared", "${TENANT}"], "package": {"name": "files", "path": "/opt/files", "digest": "sha256:0000000000000000000000000000000000000000000000000000000000000000", "version": "1.2.3"}, "purpose": "A local server with every setting", "sandbox": {"read": ["/opt/files"], "hosts": ["files.invalid:443"], "write": ["/srv/shared"]}, "timeout": null, "version": null, "identify": false, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {"env": {"FILES_TOKEN": {"file": "files-token"}}, "values": {"TENANT": {"env": "FILES_TENANT"}}}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": null, "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {}}	\N	\N	\N	1	2026-12-29 19:20:33.453113+00	{root}	\N	\N	{}	f
cmdb	it-ops	{"env": {}, "tls": null, "url": "http://cmdb.invalid/mcp", "trust": "trusted", "intake": {"notice": null, "onCall": null, "runbook": null, "calledBy": []}, "scopes": null, "command": [], "package": null, "purpose": "Owners of assets", "sandbox": null, "timeout": null, "version": null, "identify": true, "remember": null, "requests": null, "publisher": "it-ops", "sensitive": false, "mayReceive": null, "credentials": {}, "deprecation": null, "registryName": null, "versionChange": "review", "allowPlaintext": "a sample", "rememberFields": [], "toolsMayReceive": {}, "toolDeprecations": {"old": {"notice": "2026-01-01T00:00:00Z", "sunset": "2100-01-01T00:00:00Z", "replacement": "cmdb/lookup"}}}	{"trust": "trusted", "identify": true, "remember": true, "requests": ["sampling", "roots", "elicitation"], "mayReceive": ["*"], "destination": {"remote": {"url": "http://cmdb.invalid/mcp", "allowPlaintext": "a sample"}}}	root	2026-12-29 19:20:34.472197+00	1	2026-12-29 19:20:33.453113+00	{root}	{"server":"cmdb","spec":"{\\"publisher\\":\\"it-ops\\",\\"purpose\\":\\"Owners of assets\\",\\"url\\":\\"http://cmdb.invalid/mcp\\",\\"allowPlaintext\\":\\"a sample\\",\\"identify\\":true,\\"trust\\":\\"trusted\\",\\"toolDeprecations\\":{\\"old\\":{\\"notice\\":\\"2026-01-01T00:00:00Z\\",\\"sunset\\":\\"2100-01-01T00:00:00Z\\",\\"replacement\\":\\"cmdb/lookup\\"}}}","examined_by":"root","examined_at":"2026-12-29T19:20:34.482Z","submitted_by":["root"],"strict":false,"seen":"659a2afcc92121738450daeab431ed13","answers":[{"check":"publisher","number":1,"question":"Who runs it?","status":"open","evidence":[{"status":"ok","text":"Publisher it-ops <it-ops@example.com>","exhibit":null},{"status":"open","text":"It has no proof. See `picket publisher prove it-ops`, or `picket publisher attest it-ops`.","exhibit":null}],"exception":null},{"check":"scopes","number":2,"question":"Do its scopes match the tools used?","status":"ok","evidence":[{"status":"ok","text":"It holds no credentials, and so no scopes.","exhibit":null}],"exception":null},{"check":"audience","number":3,"question":"Does it refuse another server's token?","status":"open","evidence":[{"status":"open","text":"It listed its tools for a throwaway token that names another audience.","exhibit":null}],"exception":null},{"check":"catalog","number":4,"question":"Does it collide with the catalog?","status":"ok","evidence":[{"status":"ok","text":"It adds 3 tools, of which 0 can write.","exhibit":null},{"status":"ok","text":"Profile default goes from 0 to 3 tools, and from about 0 to 107 tokens.","exhibit":null}],"exception":null},{"check":"pins","number":5,"question":"Can it change unnoticed?","status":"ok","evidence":[{"status":"ok","text":"Its entry (v1:dcd1f90a286f) and 4 definitions are pinned by fingerprint.","exhibit":null}],"exception":null},{"check":"approvals","number":6,"question":"What does its most destructive call show?","status":"ok","evidence":[{"status":"ok","text":"None of its tools is pinned as one that writes.","exhibit":null}],"exception":null},{"check":"reach","number":7,"question":"Where is it reachable?","status":"open","evidence":[{"status":"open","text":"Who else calls it: not answered. Set `intake.calledBy` in its entry.","exhibit":null},{"status":"warning","text":"Its address is unknown, since only the proxy can look its name up.","exhibit":null},{"status":"open","text":"It uses plain HTTP: a sample","exhibit":null},{"status":"open","text":"It answered a request with a foreign Origin, as a web page would send.","exhibit":null}],"exception":null},{"check":"audit","number":8,"question":"Are its calls logged?","status":"ok","evidence":[{"status":"ok","text":"A record like this one is written before each call is sent:","exhibit":"{\\"id\\":\\"sample\\",\\"time\\":1798572034482,\\"policy\\":1,\\"caller\\":\\"agent\\",\\"method\\":\\"tools/call\\",\\"server\\":\\"cmdb\\",\\"tool\\":\\"changed\\",\\"access\\":\\"read\\",\\"arguments\\":{},\\"decision\\":\\"allowed\\",\\"defence\\":null,\\"reason\\":null}"}],"exception":null},{"check":"version","number":9,"question":"How does it change version?","status":"open","evidence":[{"status":"open","text":"Version: not answered. Set `version` in its entry.","exhibit":null},{"status":"ok","text":"It speaks 2026-07-28, and gives its version as 1.","exhibit":null},{"status":"ok","text":"Another version opens a review, and its unchanged tools go on.","exhibit":null},{"status":"open","text":"Notice before a version ends: not answered. Set `intake.notice` in its entry.","exhibit":null}],"exception":null},{"check":"on-call","number":10,"question":"What is the blast radius, and who responds?","status":"open","evidence":[{"status":"ok","text":"Profiles: default","exhibit":null},{"status":"ok","text":"Scopes: none","exhibit":null},{"status":"ok","text":"It may be sent protected values from: every server","exhibit":null},{"status":"ok","text":"It may ask a client for: sampling, roots, elicitation","exhibit":null},{"status":"open","text":"On call: not answered. Set `intake.onCall` in its entry.","exhibit":null},{"status":"open","text":"Runbook: not answered. Set `intake.runbook` in its entry.","exhibit":null}],"exception":null},{"check":"names","number":null,"question":"Could it be taken for another?","status":"ok","evidence":[{"status":"ok","text":"No approved server, publisher or package has a name like its own.","exhibit":null}],"exception":null},{"check":"results","number":null,"question":"What do its tools return?","status":"warning","evidence":[{"status":"warning","text":"No output schema, so results go unchecked: lookup, old, changed","exhibit":null}],"exception":null}],"pins":[["tool","lookup","v1:f0687f39697207e1dff0ec6eb625077b4438f90fcdffdca963fa69e8ab5d14a4"],["tool","old","v1:d790f8a414eba2953c1c6f43c734b278e88a5d5064a3caf5b93ac1ca28fd9a1f"],["tool","changed","v1:559a6de4b79c922b85536bb71374a5178f063aab1efac04ea445b78b190c1b0a"],["version","version","v1:8f5e42fdf89a4855f922283235e155759092bdb3b387a802e3ef20872a70e743"]]}	{"address": null, "foreign_token": {"detail": "it listed its tools", "reaction": "accepted"}, "foreign_origin": {"detail": "it listed its tools", "reaction": "accepted"}}	{}	f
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
sc-81ee51f04d3eeb7ba86d1d7b	default	vm	0.1.0	ffe862af39be688f	2026-12-29 19:20:35.499582+00	7	\N	2026-12-29 20:20:35.478+00	bdc63696ad268ff5	1	ab0394ebb6ee92d7	\N	\N	\N	\N	\N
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


