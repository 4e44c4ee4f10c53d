-- Written by commit 32aa618; see generate/main.go.
CREATE SCHEMA durable;
CREATE TYPE durable.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);
CREATE FUNCTION durable.river_job_state_in_bitmask(bitmask bit, state durable.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;
CREATE TABLE durable.datalayer_durable_heartbeat (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    version text NOT NULL,
    queues text[] NOT NULL,
    workflows text[] NOT NULL,
    draining boolean NOT NULL,
    dead_after interval NOT NULL,
    started_at timestamp with time zone NOT NULL,
    last_seen timestamp with time zone NOT NULL
);
CREATE TABLE durable.journal (
    run_id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    took_ns bigint NOT NULL,
    seq integer NOT NULL,
    occurrence integer NOT NULL,
    message integer NOT NULL,
    branch text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    phase text NOT NULL,
    value text NOT NULL,
    error text NOT NULL
);
CREATE TABLE durable.message (
    run_id uuid NOT NULL,
    token uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    seq integer NOT NULL,
    spent boolean DEFAULT false NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL,
    sent_by text NOT NULL,
    value text NOT NULL,
    error text NOT NULL
);
CREATE TABLE durable.migration (
    version integer NOT NULL,
    compatible_from integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE durable.post (
    run_id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    "position" bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE durable.queue (
    name text NOT NULL COLLATE pg_catalog."C",
    limits text NOT NULL,
    recent text DEFAULT ''::text NOT NULL
);
CREATE TABLE durable.river_job (
    id bigint NOT NULL,
    state durable.river_job_state DEFAULT 'available'::durable.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::durable.river_job_state, 'completed'::durable.river_job_state, 'discarded'::durable.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::durable.river_job_state, 'completed'::durable.river_job_state, 'discarded'::durable.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');
CREATE SEQUENCE durable.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE durable.river_job_id_seq OWNED BY durable.river_job.id;
CREATE UNLOGGED TABLE durable.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);
CREATE TABLE durable.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);
CREATE TABLE durable.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);
CREATE SEQUENCE durable.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE durable.river_notification_id_seq OWNED BY durable.river_notification.id;
CREATE TABLE durable.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
CREATE TABLE durable.run (
    id uuid NOT NULL,
    epoch bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    queued_at timestamp with time zone DEFAULT now() NOT NULL,
    wake_at timestamp with time zone,
    deadline timestamp with time zone,
    job_id bigint,
    inbox integer NOT NULL,
    priority smallint NOT NULL,
    held boolean NOT NULL,
    cascading boolean DEFAULT false NOT NULL,
    flagged boolean DEFAULT false NOT NULL,
    spared boolean NOT NULL,
    parent_id uuid,
    uid text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    workflow text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    executor text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    parent_uid text NOT NULL COLLATE pg_catalog."C",
    started_by text NOT NULL,
    labels text NOT NULL,
    detail text NOT NULL,
    input text NOT NULL,
    result text DEFAULT ''::text NOT NULL,
    error text DEFAULT ''::text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE VIEW durable.run_state AS
 SELECT run.id,
    run.uid,
    run.workflow,
    run.queue,
    run.parent_id,
    run.parent_uid,
    run.priority,
    run.key,
    run.status,
    run.epoch,
    run.executor,
    run.version,
    run.route,
    run.held,
    run.job_id,
    run.wake_at,
    run.deadline,
    run.cascading,
    run.inbox,
    run.created_at,
    run.updated_at,
    run.queued_at,
    run.detail,
    run.started_by,
    run.labels,
    run.error
   FROM durable.run;
CREATE TABLE durable.schedule (
    name text NOT NULL COLLATE pg_catalog."C",
    due_at timestamp with time zone NOT NULL,
    definition text NOT NULL
);
CREATE TABLE public.calls (
    path text NOT NULL,
    key text NOT NULL
);
ALTER TABLE ONLY durable.river_job ALTER COLUMN id SET DEFAULT nextval('durable.river_job_id_seq'::regclass);
ALTER TABLE ONLY durable.river_notification ALTER COLUMN id SET DEFAULT nextval('durable.river_notification_id_seq'::regclass);
INSERT INTO durable.datalayer_durable_heartbeat VALUES
	('H4HMC767ELZUEJRL', 'released', 'released', '{default,limited}', '{at-most-once,backing-off,branch-panic,branches,cancelling,continues,failed,hibernating,in-time,mismatched,panicked,parent,patched,plain,progress,publishing,quarantined,racing,retried,running,settled,sleeping,timing-out,unread,waits}', false, '00:00:01.5', '2027-01-02 16:02:03.526144+00', '2027-01-02 16:02:05.028795+00');
INSERT INTO durable.journal VALUES
	('01a2d722-d5b2-7102-9d2c-03729d514a7d', '2027-01-02 16:01:54.104753+00', 3802738, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-d5b2-7102-9d2c-03729d514a7d', '2027-01-02 16:01:54.106042+00', 237346, 2, 0, 0, '', 'step', 'b', 'done', '', '{"code":"ERROR","message":"not yet","step":"b"}'),
	('01a2d722-d5cb-7d28-a7e9-5e7ecb304db4', '2027-01-02 16:01:54.125774+00', 407422, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-d5cb-7d28-a7e9-5e7ecb304db4', '2027-01-02 16:01:54.126343+00', 182735, 2, 0, 0, '', 'step', 'b', 'done', '', '{"code":"ERROR","message":"not yet","step":"b"}'),
	('01a2d722-d5e3-752c-b383-965736fe1dde', '2027-01-02 16:01:54.148432+00', 381162, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-d5f8-78e0-8bf8-a1b82b766f07', '2027-01-02 16:01:54.170986+00', 1371775, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', '2027-01-02 16:01:54.194748+00', 3452807, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-d627-7091-84f0-62d11d200a32', '2027-01-02 16:01:54.267968+00', 3115876, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fa4e-7ced-ba8f-f1f2e254a97d', '2027-01-02 16:02:03.474153+00', 340652, 1, 0, 0, '', 'step', 'a', 'done', '~5FB1yGi3KFo51iAVmP4hZ1Y2+N5g4t5Z0YoRrmrIEA==', ''),
	('01a2d722-fa4e-7ced-ba8f-f1f2e254a97d', '2027-01-02 16:02:03.474931+00', 295922, 2, 0, 0, '', 'step', 'b', 'done', '~DiZbg/mSJpFpoBD8ACk01xFtqjTaaSXpf5+Xc9m1MQ==', ''),
	('01a2d722-fa93-7872-968c-288878dd558a', '2027-01-02 16:02:03.542019+00', 679461, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fa93-7872-968c-288878dd558a', '2027-01-02 16:02:03.542912+00', 352871, 2, 0, 0, '', 'step', 'z', 'done', '"z"', ''),
	('01a2d722-faaa-7ec7-a561-758d62144ed9', '2027-01-02 16:02:03.563613+00', 164247, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-faaa-7ec7-a561-758d62144ed9', '2027-01-02 16:02:03.563859+00', 0, 2, 0, 0, '', 'wait', 'sleep', 'timer', '', ''),
	('01a2d722-fac0-729c-b05e-2ef34d9fe7e7', '2027-01-02 16:02:03.585111+00', 300852, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fac0-729c-b05e-2ef34d9fe7e7', '2027-01-02 16:02:03.585415+00', 0, 2, 0, 0, '', 'wait', 'signal:note', 'timer', '', ''),
	('01a2d722-fad5-7c61-9e12-e2c8af0c6a19', '2027-01-02 16:02:03.607098+00', 303619, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-faeb-79bc-875d-11a34bdf94b1', '2027-01-02 16:02:03.628802+00', 282144, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb17-725c-b485-785e49b6a190', '2027-01-02 16:02:03.673502+00', 0, 1, 0, 0, '', 'mark', 'state:phase', 'done', '1', ''),
	('01a2d722-fb17-725c-b485-785e49b6a190', '2027-01-02 16:02:03.674585+00', 360602, 2, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb17-725c-b485-785e49b6a190', '2027-01-02 16:02:03.675292+00', 0, 3, 0, 0, '', 'mark', 'stream:output', 'done', '1', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:03.694848+00', 976357, 1, 0, 0, '/waiting', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:03.695432+00', 1418180, 2, 0, 0, '/ended', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:03.697527+00', 3598018, 3, 0, 0, '/ended/cut', 'step', 'c', 'done', '"c"', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:03.697814+00', 0, 4, 0, 0, '/ended/cut', 'wait', 'sleep', 'timer', '', ''),
	('01a2d722-fb43-74d1-8cbe-12dd3d94f526', '2027-01-02 16:02:03.716023+00', 0, 1, 0, 0, '', 'wait', 'first', 'timer', '', ''),
	('01a2d722-fb43-74d1-8cbe-12dd3d94f526', '2027-01-02 16:02:03.718343+00', 0, 2, 0, 0, '', 'wait', 'first', 'done', '"timer:0"', ''),
	('01a2d722-fb43-74d1-8cbe-12dd3d94f526', '2027-01-02 16:02:03.718622+00', 0, 3, 0, 0, '', 'wait', 'second', 'timer', '', ''),
	('01a2d722-fb59-7420-96d6-6b7ac50777b6', '2027-01-02 16:02:03.738711+00', 0, 1, 0, 0, '', 'child', 'parent-ended', 'done', '{"id":"01a2d722-fb5a-7182-ac26-529cda1b9f75","uid":"parent-ended","workflow":"plain"}', ''),
	('01a2d722-fb5a-7182-ac26-529cda1b9f75', '2027-01-02 16:02:03.740195+00', 363566, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb5a-7182-ac26-529cda1b9f75', '2027-01-02 16:02:03.741072+00', 227252, 2, 0, 0, '', 'step', 'z', 'done', '"z"', ''),
	('01a2d722-fb59-7420-96d6-6b7ac50777b6', '2027-01-02 16:02:03.74506+00', 0, 2, 0, 0, '', 'child', 'parent-open', 'done', '{"id":"01a2d722-fb5f-7f06-bab8-c7e5ca61ea2d","uid":"parent-open","workflow":"waits"}', ''),
	('01a2d722-fb5f-7f06-bab8-c7e5ca61ea2d', '2027-01-02 16:02:03.745709+00', 247732, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb5f-7f06-bab8-c7e5ca61ea2d', '2027-01-02 16:02:03.746241+00', 202364, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fb6e-7dd5-9be8-836d834d0be7', '2027-01-02 16:02:03.760132+00', 337617, 1, 0, 0, '/buggy', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb6e-7dd5-9be8-836d834d0be7', '2027-01-02 16:02:03.760621+00', 0, 2, 0, 0, '/buggy', 'mark', 'panic', 'done', '', '{"code":"PANIC","message":"panic: a bug","details":{"stack":"goroutine 296 [running]:\nruntime/debug.Stack()\n\truntime/debug/stack.go:26 +0x5e\ngithub.com/datalayer/datalayer-durable/engine.panicked({0xa3cd80?, 0xc1c140?})\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:105 +0xbb\ngithub.com/datalayer/datalayer-durable/engine.shielded.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:116 +0x2a\npanic({0xa3cd80?, 0xc1c140?})\n\truntime/panic.go:860 +0x13a\ngithub.com/datalayer/datalayer-durable/test/upgrade.Code.branchPanics.func1({0x0?, 0x1?})\n\tgithub.com/datalayer/datalayer-durable/test/upgrade/workflows.go:97 +0x25\ngithub.com/datalayer/datalayer-durable/test/upgrade.Code.branchPanics.inOrder.func3({0x3b3d92daf180?, 0x88?})\n\tgithub.com/datalayer/datalayer-durable/test/upgrade/code.go:61 +0xce\ngithub.com/datalayer/datalayer-durable/durable.Go[...].func1()\n\tgithub.com/datalayer/datalayer-durable/durable/future.go:27 +0x27\ngithub.com/datalayer/datalayer-durable/engine.(*Branch).Go.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:278 +0x1b\ngithub.com/datalayer/datalayer-durable/engine.shielded(0x3b3d92ffef00?)\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:119 +0x51\ngithub.com/datalayer/datalayer-durable/engine.(*Branch).start.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:123 +0x1b8\ncreated by github.com/datalayer/datalayer-durable/engine.(*Branch).start in goroutine 295\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:109 +0xdd\n"}}'),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '2027-01-02 16:02:03.781204+00', 0, 1, 0, 0, '', 'mark', 'patch:extra', 'done', 'true', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '2027-01-02 16:02:03.781894+00', 234292, 2, 0, 0, '', 'step', 'extra', 'done', '"extra"', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '2027-01-02 16:02:03.782434+00', 184778, 3, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fb9a-7322-92b6-88b5fd2a5be7', '2027-01-02 16:02:03.808738+00', 302755, 1, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fbb0-7745-8e17-f1653a8380aa', '2027-01-02 16:02:03.825753+00', 321493, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fbb0-7745-8e17-f1653a8380aa', '2027-01-02 16:02:03.826403+00', 234533, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fbc6-76fb-ac6c-93ea856f45ee', '2027-01-02 16:02:03.847749+00', 289407, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fbc6-76fb-ac6c-93ea856f45ee', '2027-01-02 16:02:03.84829+00', 208884, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fbdc-7d41-8ddf-714d2095afe4', '2027-01-02 16:02:03.870186+00', 257760, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fbdc-7d41-8ddf-714d2095afe4', '2027-01-02 16:02:03.872252+00', 1662056, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-d5b2-7102-9d2c-03729d514a7d', '2027-01-02 16:02:03.917085+00', 0, 3, 0, 0, '', 'step', 'b', 'reset', '', ''),
	('01a2d722-d5b2-7102-9d2c-03729d514a7d', '2027-01-02 16:02:03.920068+00', 232409, 4, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fc23-78a8-a77a-d5eb9b7dc05c', '2027-01-02 16:02:03.941086+00', 321493, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fc23-78a8-a77a-d5eb9b7dc05c', '2027-01-02 16:02:03.943866+00', 227342, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fbdc-7d41-8ddf-714d2095afe4', '2027-01-02 16:02:03.9661+00', 0, 3, 0, 0, '', 'wait', 'signal:note', 'done', '', '{"code":"CANCELLED","message":"no longer wanted"}'),
	('01a2d722-fad5-7c61-9e12-e2c8af0c6a19', '2027-01-02 16:02:03.988638+00', 0, 2, 0, 0, '', 'wait', 'signal:note', 'done', '', '{"code":"CANCELLED","message":"no longer wanted"}'),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:04.010102+00', 0, 5, 0, 1, '/ended', 'wait', 'signal:other', 'done', '"signal:other"', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '2027-01-02 16:02:04.010429+00', 0, 6, 0, 0, '/ended', 'cut', 'unfinished branches', 'done', '["/ended/cut"]', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '2027-01-02 16:02:04.032033+00', 0, 4, 0, 1, '', 'wait', 'signal:other', 'done', '"signal:other"', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '2027-01-02 16:02:04.03257+00', 205549, 5, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', '2027-01-02 16:02:04.053943+00', 0, 2, 0, 0, '', 'mark', 'patch:extra', 'done', 'false', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', '2027-01-02 16:02:04.05437+00', 0, 3, 0, 1, '', 'wait', 'signal:other', 'done', '"signal:other"', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', '2027-01-02 16:02:04.05503+00', 303145, 4, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d722-fb00-7d3b-93b6-8b9e18510261', '2027-01-02 16:02:04.076185+00', 0, 1, 0, 1, '', 'wait', 'signal:other', 'done', '"signal:other"', ''),
	('01a2d722-fcc3-71f0-a937-9f5223713237', '2027-01-02 16:02:04.10175+00', 229074, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fcda-7265-971b-ccf65ab66076', '2027-01-02 16:02:04.124162+00', 504378, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fcdb-7833-9b8c-06fc4b23f984', '2027-01-02 16:02:04.124662+00', 342084, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d722-fcda-7265-971b-ccf65ab66076', '2027-01-02 16:02:04.124993+00', 0, 2, 0, 0, '', 'step', 'b', 'begun', '', ''),
	('01a2d723-004a-717c-ac81-7399e2733344', '2027-01-02 16:02:05.005618+00', 270767, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d723-004a-717c-ac81-7399e2733344', '2027-01-02 16:02:05.006224+00', 213320, 2, 0, 0, '', 'step', 'b', 'done', '"b"', ''),
	('01a2d723-005f-75a8-866d-7e01d1f2a808', '2027-01-02 16:02:05.024211+00', 276015, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d723-005f-75a8-866d-7e01d1f2a808', '2027-01-02 16:02:05.024572+00', 0, 2, 0, 0, '', 'wait', 'sleep', 'timer', '', ''),
	('01a2d723-0075-700d-87ea-8e84b4b61c08', '2027-01-02 16:02:05.046336+00', 295854, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d723-0075-700d-87ea-8e84b4b61c08', '2027-01-02 16:02:05.046792+00', 0, 2, 0, 0, '', 'wait', 'signal:note', 'timer', '', ''),
	('01a2d723-008a-74de-99de-470aab458bbf', '2027-01-02 16:02:05.067549+00', 290256, 1, 0, 0, '', 'step', 'a', 'done', '"a"', ''),
	('01a2d723-008a-74de-99de-470aab458bbf', '2027-01-02 16:02:05.068062+00', 174512, 2, 0, 0, '', 'step', 'b', 'retry', '', '{"code":"ERROR","message":"not yet","step":"b"}');
INSERT INTO durable.message VALUES
	('01a2d722-fb59-7420-96d6-6b7ac50777b6', '00000000-0000-0000-0000-000000000000', '2027-01-02 16:02:03.741735+00', 1, false, '01a2d722-fb59-7420-96d6-6b7ac50777b6child:01a2d722-fb5a-7182-ac26-529cda1b9f75@0', 'child:01a2d722-fb5a-7182-ac26-529cda1b9f75', '', '"a z"', ''),
	('01a2d722-d5f8-78e0-8bf8-a1b82b766f07', '01a2d722-fbf3-7ce9-9443-fb6b8b22fee4', '2027-01-02 16:02:03.892615+00', 1, false, '01a2d722-d5f8-78e0-8bf8-a1b82b766f0701a2d722-fbf3-7ce9-9443-fb6b8b22fee4', 'signal:note', '', '"early"', ''),
	('01a2d722-fbc6-76fb-ac6c-93ea856f45ee', '01a2d722-fc3b-7e90-90e1-c154e130653d', '2027-01-02 16:02:03.964314+00', 1, false, '01a2d722-fbc6-76fb-ac6c-93ea856f45ee01a2d722-fc3b-7e90-90e1-c154e130653d', 'signal:note', '', '"early"', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', '01a2d722-fc68-7dcd-88c5-cc60f2fcdcca', '2027-01-02 16:02:04.00912+00', 1, false, '01a2d722-fb2c-7ee3-9bbc-41b2de4a6f2701a2d722-fc68-7dcd-88c5-cc60f2fcdcca', 'signal:other', '', '"other"', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', '01a2d722-fc7f-7056-b4ed-a629e4681a39', '2027-01-02 16:02:04.0312+00', 1, false, '01a2d722-fb84-734c-9a7e-a4aef8cdcbef01a2d722-fc7f-7056-b4ed-a629e4681a39', 'signal:other', '', '"other"', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', '01a2d722-fc94-75b8-a1dd-3bd5d87f6489', '2027-01-02 16:02:04.05276+00', 1, false, '01a2d722-d60e-74f8-a25c-a8cfeca6553801a2d722-fc94-75b8-a1dd-3bd5d87f6489', 'signal:other', '', '"other"', ''),
	('01a2d722-fb00-7d3b-93b6-8b9e18510261', '01a2d722-fcaa-7e5f-bdf6-118fa135bfdd', '2027-01-02 16:02:04.07519+00', 1, false, '01a2d722-fb00-7d3b-93b6-8b9e1851026101a2d722-fcaa-7e5f-bdf6-118fa135bfdd', 'signal:other', '', '"read"', ''),
	('01a2d722-fb00-7d3b-93b6-8b9e18510261', '01a2d722-fcc1-7768-a9f4-0b9dbb130eda', '2027-01-02 16:02:04.097684+00', 2, false, '01a2d722-fb00-7d3b-93b6-8b9e1851026101a2d722-fcc1-7768-a9f4-0b9dbb130eda', 'signal:other', '', '"unread-1"', ''),
	('01a2d722-fb00-7d3b-93b6-8b9e18510261', '01a2d722-fcc2-7734-9990-2da2bb095178', '2027-01-02 16:02:04.0986+00', 3, false, '01a2d722-fb00-7d3b-93b6-8b9e1851026101a2d722-fcc2-7734-9990-2da2bb095178', 'signal:other', '', '"unread-2"', '');
INSERT INTO durable.migration VALUES
	(1, 1, '2027-01-02 16:01:54.048208+00');
INSERT INTO durable.post VALUES
	('01a2d722-fb17-725c-b485-785e49b6a190', '2027-01-02 16:02:03.673689+00', 0, 'state', 'phase', '"begun"'),
	('01a2d722-fb17-725c-b485-785e49b6a190', '2027-01-02 16:02:03.675358+00', 1, 'stream', 'output', '"one"'),
	('01a2d722-fcdb-7833-9b8c-06fc4b23f984', '2027-01-02 16:02:04.125619+00', 0, 'progress', 'dcac9f93-740a-5434-9df3-710aa80487bc', '"halfway"');
INSERT INTO durable.queue VALUES
	('limited', '{"concurrency":1}', '');
INSERT INTO durable.river_job VALUES
	(6, 'available', 0, 1, NULL, '2027-01-02 16:02:03.561865+00', NULL, '2027-01-02 16:02:03.562116+00', 3, '{"run": "01a2d722-faa9-778d-a42f-d412dae26c82"}', NULL, NULL, 'any:cdff2a9df8ac94ae', '{}', 'unserved', '{}', NULL, NULL);
INSERT INTO durable.river_migration VALUES
	('main', 1, '2027-01-02 16:01:54.01142+00'),
	('main', 2, '2027-01-02 16:01:54.014758+00'),
	('main', 3, '2027-01-02 16:01:54.023848+00'),
	('main', 4, '2027-01-02 16:01:54.024665+00'),
	('main', 5, '2027-01-02 16:01:54.02764+00'),
	('main', 6, '2027-01-02 16:01:54.035951+00'),
	('main', 7, '2027-01-02 16:01:54.043247+00'),
	('main', 8, '2027-01-02 16:01:54.04787+00');
INSERT INTO durable.river_queue VALUES
	('deadly', '2027-01-02 16:01:54.256955+00', '{}', NULL, '2027-01-02 16:02:00.43251+00'),
	('secret', '2027-01-02 16:02:03.468131+00', '{}', NULL, '2027-01-02 16:02:03.468131+00'),
	('default', '2027-01-02 16:01:54.09717+00', '{}', NULL, '2027-01-02 16:02:03.53735+00'),
	('limited', '2027-01-02 16:02:03.53916+00', '{}', NULL, '2027-01-02 16:02:03.53916+00');
INSERT INTO durable.run VALUES
	('01a2d722-d5cb-7d28-a7e9-5e7ecb304db4', 2, '2027-01-02 16:01:54.12475+00', '2027-01-02 16:01:54.126879+00', '2027-01-02 16:01:54.12475+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'failed', 'failed', 'failed', 'default', '', '', '', 'released', '', '', '', '', '""', '', '{"code":"ERROR","message":"not yet","step":"b"}'),
	('01a2d722-d5e3-752c-b383-965736fe1dde', 2, '2027-01-02 16:01:54.147472+00', '2027-01-02 16:01:54.14892+00', '2027-01-02 16:01:54.147472+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'panicked', 'failed', 'panicked', 'default', '', '', '', 'released', '', '', '', '', '""', '', '{"code":"PANIC","message":"panic: a bug","details":{"stack":"goroutine 76 [running]:\nruntime/debug.Stack()\n\truntime/debug/stack.go:26 +0x5e\ngithub.com/datalayer/datalayer-durable/engine.panicked({0xa3cd80?, 0xc1c140?})\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:105 +0xbb\ngithub.com/datalayer/datalayer-durable/engine.shielded.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:116 +0x2a\npanic({0xa3cd80?, 0xc1c140?})\n\truntime/panic.go:860 +0x13a\ngithub.com/datalayer/datalayer-durable/test/upgrade.Code.panics(...)\n\tgithub.com/datalayer/datalayer-durable/test/upgrade/workflows.go:121\ngithub.com/datalayer/datalayer-durable/test/upgrade.Code.Handlers.inOrder.func54({0x3b3d92dae380?, 0x0?})\n\tgithub.com/datalayer/datalayer-durable/test/upgrade/code.go:61 +0xce\ngithub.com/datalayer/datalayer-durable/test/upgrade.part.handler.func1({0x3b3d92dae380?, 0x0?}, {0x3b3d930510e0?, 0x3b3d92c6f638?})\n\tgithub.com/datalayer/datalayer-durable/test/upgrade/code.go:54 +0x1c\ngithub.com/datalayer/datalayer-durable/durable.Workflow[...].Handle.func2(0x3b3d930510e0)\n\tgithub.com/datalayer/datalayer-durable/durable/handler.go:42 +0x13e\ngithub.com/datalayer/datalayer-durable/engine.(*execution).startRoot.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:77 +0xc8\ngithub.com/datalayer/datalayer-durable/engine.shielded(0x3b3d92cb72c0?)\n\tgithub.com/datalayer/datalayer-durable/engine/errors.go:119 +0x51\ngithub.com/datalayer/datalayer-durable/engine.(*Branch).start.func1()\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:123 +0x1b8\ncreated by github.com/datalayer/datalayer-durable/engine.(*Branch).start in goroutine 75\n\tgithub.com/datalayer/datalayer-durable/engine/branch.go:109 +0xdd\n"}}'),
	('01a2d722-d627-7091-84f0-62d11d200a32', 10, '2027-01-02 16:01:54.215257+00', '2027-01-02 16:02:01.897641+00', '2027-01-02 16:01:54.215257+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'quarantined', 'failed', 'quarantined', 'deadly', '', '', '', 'released', '', '', '', '', '""', '', '{"code":"QUARANTINED","message":"this run lost its worker, or its transaction''s connection, 5 times in a row; retry it once the cause is fixed"}'),
	('01a2d722-fa4e-7ced-ba8f-f1f2e254a97d', 2, '2027-01-02 16:02:03.472695+00', '2027-01-02 16:02:03.475524+00', '2027-01-02 16:02:03.472695+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'encrypted', 'waiting', 'waits', 'secret', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '~76Ihb0my3GB1mnacGoL8ZZXZyUwiakadq5CrF+U1', '', ''),
	('01a2d722-fa93-7872-968c-288878dd558a', 2, '2027-01-02 16:02:03.540417+00', '2027-01-02 16:02:03.543612+00', '2027-01-02 16:02:03.540417+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'completed', 'completed', 'plain', 'default', '', '', '', 'released', '', '', '', '', '""', '"a z"', ''),
	('01a2d722-faa9-778d-a42f-d412dae26c82', 0, '2027-01-02 16:02:03.562116+00', '2027-01-02 16:02:03.562116+00', '2027-01-02 16:02:03.562116+00', NULL, NULL, 6, 0, 0, false, false, false, false, NULL, 'queued', 'queued', 'plain', 'unserved', '', 'any:cdff2a9df8ac94ae', '', '', '', '', '', '', '""', '', ''),
	('01a2d722-faaa-7ec7-a561-758d62144ed9', 2, '2027-01-02 16:02:03.56307+00', '2027-01-02 16:02:03.564146+00', '2027-01-02 16:02:03.56307+00', '2226-11-15 16:02:03.563859+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'hibernating', 'waiting', 'hibernating', 'default', '', '', '', 'released', '', '', '', '', '""', '', ''),
	('01a2d722-fac0-729c-b05e-2ef34d9fe7e7', 2, '2027-01-02 16:02:03.584321+00', '2027-01-02 16:02:03.585739+00', '2027-01-02 16:02:03.584321+00', '2226-11-15 16:02:03.585415+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'in-time', 'waiting', 'in-time', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-faeb-79bc-875d-11a34bdf94b1', 2, '2027-01-02 16:02:03.627858+00', '2027-01-02 16:02:03.629725+00', '2027-01-02 16:02:03.627858+00', NULL, NULL, NULL, 0, 0, false, false, false, true, NULL, 'settled', 'waiting', 'settled', 'default', '', '', '', 'released', '', '', '', '{"settled":true,"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-fb5a-7182-ac26-529cda1b9f75', 2, '2027-01-02 16:02:03.7384+00', '2027-01-02 16:02:03.741735+00', '2027-01-02 16:02:03.7384+00', NULL, NULL, NULL, 0, 0, false, false, false, false, '01a2d722-fb59-7420-96d6-6b7ac50777b6', 'parent-ended', 'completed', 'plain', 'default', '', '', '', 'released', 'parent', '', '', '', '""', '"a z"', ''),
	('01a2d722-fb17-725c-b485-785e49b6a190', 2, '2027-01-02 16:02:03.671359+00', '2027-01-02 16:02:03.6758+00', '2027-01-02 16:02:03.671359+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'publishing', 'waiting', 'publishing', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"posts":1,"post_bytes":69}', '""', '', ''),
	('01a2d722-fb43-74d1-8cbe-12dd3d94f526', 4, '2027-01-02 16:02:03.715512+00', '2027-01-02 16:02:03.718981+00', '2027-01-02 16:02:03.717849+00', '2226-11-15 16:02:03.718622+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'racing', 'waiting', 'racing', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-fb59-7420-96d6-6b7ac50777b6', 4, '2027-01-02 16:02:03.737475+00', '2027-01-02 16:02:03.74554+00', '2027-01-02 16:02:03.741735+00', NULL, NULL, NULL, 1, 0, false, false, false, false, NULL, 'parent', 'waiting', 'parent', 'default', '', '', '', 'released', '', '', '', '{"has_children":true,"waiting_on":["child:01a2d722-fb5f-7f06-bab8-c7e5ca61ea2d"],"inbox_bytes":5}', '""', '', ''),
	('01a2d722-fb5f-7f06-bab8-c7e5ca61ea2d', 2, '2027-01-02 16:02:03.744254+00', '2027-01-02 16:02:03.746576+00', '2027-01-02 16:02:03.744254+00', NULL, NULL, NULL, 0, 0, false, false, false, false, '01a2d722-fb59-7420-96d6-6b7ac50777b6', 'parent-open', 'waiting', 'waits', 'default', '', '', '', 'released', 'parent', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-fb6e-7dd5-9be8-836d834d0be7', 2, '2027-01-02 16:02:03.759124+00', '2027-01-02 16:02:03.761085+00', '2027-01-02 16:02:03.759124+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'branch-panic', 'waiting', 'branch-panic', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-fb9a-7322-92b6-88b5fd2a5be7', 4, '2027-01-02 16:02:03.802419+00', '2027-01-02 16:02:03.809293+00', '2027-01-02 16:02:03.804126+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'continues', 'waiting', 'continues', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"round":1}', '"a"', '', ''),
	('01a2d722-fbb0-7745-8e17-f1653a8380aa', 2, '2027-01-02 16:02:03.824703+00', '2027-01-02 16:02:03.826823+00', '2027-01-02 16:02:03.824703+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'waiting', 'waiting', 'waits', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d722-d5f8-78e0-8bf8-a1b82b766f07', 4, '2027-01-02 16:01:54.168832+00', '2027-01-02 16:02:03.89502+00', '2027-01-02 16:02:03.892615+00', NULL, NULL, NULL, 1, 0, false, false, false, false, NULL, 'mismatched', 'failed', 'mismatched', 'default', '', '', '', 'released', '', '', '', '{"inbox_bytes":7}', '""', '', '{"code":"JOURNAL_MISMATCH","message":"the record of step \"a\" can''t be replayed: the value doesn''t decode as int: json: cannot unmarshal string into Go value of type int; fix the code, then retry the run"}'),
	('01a2d722-d5b2-7102-9d2c-03729d514a7d', 4, '2027-01-02 16:01:54.09972+00', '2027-01-02 16:02:03.92045+00', '2027-01-02 16:02:03.916551+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'retried', 'waiting', 'retried', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"generation":1,"retired":[{"number":0,"version":"released","reason":"retried","retired_at":"2027-01-02T16:02:03.916551Z","token":"01a2d722-fc0c-74d9-8aeb-529e50baeb22"}]}', '""', '', ''),
	('01a2d722-fc23-78a8-a77a-d5eb9b7dc05c', 3, '2027-01-02 16:02:03.940464+00', '2027-01-02 16:02:03.944243+00', '2027-01-02 16:02:03.940464+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'forked', 'waiting', 'waits', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"forked_from":"waiting"}', '""', '', ''),
	('01a2d722-fbc6-76fb-ac6c-93ea856f45ee', 2, '2027-01-02 16:02:03.846715+00', '2027-01-02 16:02:03.848675+00', '2027-01-02 16:02:03.846715+00', NULL, NULL, NULL, 1, 0, false, false, true, false, NULL, 'paused', 'waiting', 'waits', 'default', '', '', '', 'released', '', '', '', '{"paused":true,"inbox_bytes":7}', '""', '', ''),
	('01a2d722-fbdc-7d41-8ddf-714d2095afe4', 4, '2027-01-02 16:02:03.869151+00', '2027-01-02 16:02:03.966514+00', '2027-01-02 16:02:03.965291+00', NULL, NULL, NULL, 0, 0, false, false, true, true, NULL, 'cancelled', 'cancelled', 'waits', 'default', '', '', '', 'released', '', '', '', '{"cancel":{"reason":"no longer wanted","at":"2027-01-02T16:02:03.965291Z","token":"01a2d722-fc3d-7260-bd91-e4329067abe0"}}', '""', '', '{"code":"CANCELLED","message":"no longer wanted"}'),
	('01a2d722-fad5-7c61-9e12-e2c8af0c6a19', 3, '2027-01-02 16:02:03.606019+00', '2027-01-02 16:02:03.987099+00', '2027-01-02 16:02:03.987099+00', NULL, NULL, NULL, 0, 0, false, false, true, true, NULL, 'cancelling', 'running', 'cancelling', 'default', '', '', 'H4HMC767ELZUEJRL', 'released', '', '', '', '{"cancel":{"reason":"no longer wanted","at":"2027-01-02T16:02:03.987099Z","token":"01a2d722-fc52-7d32-910a-f9273b8537a3"}}', '""', '', ''),
	('01a2d722-fb2c-7ee3-9bbc-41b2de4a6f27', 4, '2027-01-02 16:02:03.693165+00', '2027-01-02 16:02:04.010801+00', '2027-01-02 16:02:04.00912+00', NULL, NULL, NULL, 1, 0, false, false, false, false, NULL, 'branches', 'waiting', 'branches', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"inbox_bytes":7}', '""', '', ''),
	('01a2d722-fb84-734c-9a7e-a4aef8cdcbef', 4, '2027-01-02 16:02:03.78047+00', '2027-01-02 16:02:04.033132+00', '2027-01-02 16:02:04.0312+00', NULL, NULL, NULL, 1, 0, false, false, false, false, NULL, 'patched', 'waiting', 'patched', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"inbox_bytes":7}', '""', '', ''),
	('01a2d722-d60e-74f8-a25c-a8cfeca65538', 4, '2027-01-02 16:01:54.190774+00', '2027-01-02 16:02:04.055412+00', '2027-01-02 16:02:04.05276+00', NULL, NULL, NULL, 1, 0, false, false, false, false, NULL, 'unpatched', 'waiting', 'patched', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"inbox_bytes":7}', '""', '', ''),
	('01a2d722-fb00-7d3b-93b6-8b9e18510261', 4, '2027-01-02 16:02:03.649109+00', '2027-01-02 16:02:04.076648+00', '2027-01-02 16:02:04.07519+00', NULL, NULL, NULL, 3, 0, false, false, false, false, NULL, 'unread', 'waiting', 'unread', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"],"inbox_bytes":26}', '""', '', ''),
	('01a2d722-fcc3-71f0-a937-9f5223713237', 1, '2027-01-02 16:02:04.099258+00', '2027-01-02 16:02:04.100784+00', '2027-01-02 16:02:04.099258+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'running', 'running', 'running', 'limited', '', '', 'H4HMC767ELZUEJRL', 'released', '', '', '', '', '""', '', ''),
	('01a2d722-fcd9-7297-b83f-434790d27f1b', 0, '2027-01-02 16:02:04.121397+00', '2027-01-02 16:02:04.121397+00', '2027-01-02 16:02:04.121397+00', NULL, NULL, NULL, 0, 0, true, false, false, false, NULL, 'held', 'queued', 'plain', 'limited', '', 'any:cdff2a9df8ac94ae', '', '', '', '', '', '', '""', '', ''),
	('01a2d722-fcda-7265-971b-ccf65ab66076', 1, '2027-01-02 16:02:04.12314+00', '2027-01-02 16:02:04.12314+00', '2027-01-02 16:02:04.12314+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'at-most-once', 'running', 'at-most-once', 'default', '', '', 'H4HMC767ELZUEJRL', 'released', '', '', '', '', '""', '', ''),
	('01a2d722-fcdb-7833-9b8c-06fc4b23f984', 1, '2027-01-02 16:02:04.123642+00', '2027-01-02 16:02:04.123642+00', '2027-01-02 16:02:04.123642+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'progress', 'running', 'progress', 'default', '', '', 'H4HMC767ELZUEJRL', 'released', '', '', '', '', '""', '', ''),
	('01a2d723-004a-717c-ac81-7399e2733344', 2, '2027-01-02 16:02:05.002252+00', '2027-01-02 16:02:05.006625+00', '2027-01-02 16:02:05.002252+00', NULL, NULL, NULL, 0, 0, false, false, false, false, NULL, 'scheduled@2027-01-02T16:02:05Z', 'waiting', 'waits', 'default', '', '', '', 'released', '', 'schedule', '{"tick":"2027-01-02T16:02:05Z"}', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d723-005e-75a6-96fc-120b07299fb9', 0, '2027-01-02 16:02:05.022597+00', '2027-01-02 16:02:05.022597+00', '2027-01-02 16:02:05.022597+00', '2027-01-02 16:02:25.022597+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'delayed', 'queued', 'plain', 'default', '', '', '', '', '', '', '', '', '""', '', ''),
	('01a2d723-005f-75a8-866d-7e01d1f2a808', 2, '2027-01-02 16:02:05.023489+00', '2027-01-02 16:02:05.024982+00', '2027-01-02 16:02:05.023489+00', '2027-01-02 16:02:25.024572+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'sleeping', 'waiting', 'sleeping', 'default', '', '', '', 'released', '', '', '', '', '""', '', ''),
	('01a2d723-0075-700d-87ea-8e84b4b61c08', 2, '2027-01-02 16:02:05.045254+00', '2027-01-02 16:02:05.047247+00', '2027-01-02 16:02:05.045254+00', '2027-01-02 16:02:25.046792+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'timing-out', 'waiting', 'timing-out', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["signal:note"]}', '""', '', ''),
	('01a2d723-008a-74de-99de-470aab458bbf', 2, '2027-01-02 16:02:05.066523+00', '2027-01-02 16:02:05.068393+00', '2027-01-02 16:02:05.066523+00', '2027-01-02 16:02:26.56025+00', NULL, NULL, 0, 0, false, false, false, false, NULL, 'backing-off', 'waiting', 'backing-off', 'default', '', '', '', 'released', '', '', '', '{"waiting_on":["retry:b"]}', '""', '', '');
INSERT INTO durable.schedule VALUES
	('scheduled', '2027-01-02 16:02:06+00', '{"cron":"@every 1s","time_zone":"UTC","overlap":"skip","catch_up":"latest","workflow":"waits","queue":"default","input":"\"\"","next":"2027-01-02T16:02:06Z","last_uid":"scheduled@2027-01-02T16:02:05Z"}');
INSERT INTO public.calls VALUES
	('retried/a', 'c8e3af7d-7272-5f83-b080-61807fa9a3cb'),
	('retried/b', '33875fcf-bbb4-5786-ba4e-ef9dbd1fbd51'),
	('failed/a', 'a95f44ce-eb7b-5882-8af4-1b50e3739ff5'),
	('failed/b', '7fce210d-2dcd-5549-ab08-3f0c5ae86941'),
	('panicked/a', '064a51e4-ee73-5ff5-a591-76ecde4bc5e9'),
	('mismatched/a', 'a476a4a6-f50b-5581-9532-6e45d107183d'),
	('unpatched/a', 'fb75ece7-b456-5106-acb8-5db3ccde13a1'),
	('quarantined/a', 'b6496ea9-8dc2-5b60-b4c7-9c25961609d6'),
	('quarantined/b', '76fe2668-a2f9-5f7e-a6a0-b0c3ab4bb491'),
	('quarantined/b', '76fe2668-a2f9-5f7e-a6a0-b0c3ab4bb491'),
	('quarantined/b', '76fe2668-a2f9-5f7e-a6a0-b0c3ab4bb491'),
	('quarantined/b', '76fe2668-a2f9-5f7e-a6a0-b0c3ab4bb491'),
	('quarantined/b', '76fe2668-a2f9-5f7e-a6a0-b0c3ab4bb491'),
	('encrypted/a', 'd134d9f1-95a3-51f5-b1bc-ede96be2407e'),
	('encrypted/b', '9bb82907-1318-5adc-8d38-3e99df7e9070'),
	('completed/a', 'ce1baf79-05fa-5e8e-9456-b64cc4c61b93'),
	('completed/z', 'b4bb8367-7e99-5573-bb67-ef5fea9b9b79'),
	('hibernating/a', '5163ccd0-8956-5d29-9aba-17775ca69b8b'),
	('in-time/a', '5795833d-d3cd-5164-b5e7-8167b2bba1cb'),
	('cancelling/a', '30dfcce8-3a92-5e5a-96d3-7146bb6de757'),
	('settled/a', 'dc468e6f-91a8-5208-afc2-ece8c996cf0f'),
	('publishing/a', 'aeaea138-f412-57ff-a028-1f0511c41b35'),
	('branches/b', 'd20593c5-f731-5ff5-81db-34147246ae1e'),
	('branches/a', '5e8d2036-c4ee-599e-b11b-2ea6ddd8dbb4'),
	('branches/c', '1ff9afb7-eb21-5caa-be31-1685f10fa735'),
	('parent-ended/a', 'a65232b1-20f0-5fd8-8130-e1b5830daaa3'),
	('parent-ended/z', 'c7ab75ee-42a0-56d2-96d6-2cee30253918'),
	('parent-open/a', '027a78c5-60a0-51ae-80f1-3a365c6b5f4d'),
	('parent-open/b', 'e4ac607c-0a8a-5827-bae9-81d4daabd32e'),
	('branch-panic/a', '7af32f76-edb6-53a3-997c-ff9dd7a1d61d'),
	('patched/extra', '59f210c1-794e-579c-987f-563c444eb6a3'),
	('patched/a', '4e949f42-5653-5db3-9d0f-daf6f796cf8f'),
	('continues/a', '2b61c2ef-3475-54f0-bcbd-ea53b3d8ebdf'),
	('continues/b', '91a0d6b1-42eb-5067-a7a7-8c905c35a684'),
	('waiting/a', '050c9cb5-7293-5f05-885b-55ab9f2dca8b'),
	('waiting/b', '364fa466-7f18-54d8-95f1-637f8b6e7295'),
	('paused/a', '787d5be1-14ac-51ff-8a36-662ace690c73'),
	('paused/b', 'ee64c028-5dbb-54b8-86d9-2f40ef083800'),
	('cancelled/a', '5d04574a-ff95-51d6-aabe-2d481f5f5e9e'),
	('cancelled/b', 'e72de5fa-57e9-5061-9443-6545df440843'),
	('retried/b', '33875fcf-bbb4-5786-ba4e-ef9dbd1fbd51'),
	('forked/b', '8c7c1912-3145-5a55-821f-337ecd8aa6b6'),
	('cancelling/b', '2c00de8e-bfd6-56a4-98b6-67a220916507'),
	('patched/b', '313ba0bd-b0cb-5bc8-89f7-d8478826aeaa'),
	('unpatched/b', '16e13944-c9b0-5d10-82db-068357a29c43'),
	('running/a', '7528cd10-a8b5-5d89-9246-6e110bbf52b5'),
	('running/b', 'b3d5d4e1-0a73-5651-ab4b-9b575e403431'),
	('at-most-once/a', '305ef483-2ffa-599a-8940-cfc13737efc2'),
	('progress/a', '65ae4a44-1546-52f5-8040-936008ea1ee8'),
	('progress/b', 'dcac9f93-740a-5434-9df3-710aa80487bc'),
	('at-most-once/b', '18989794-8b8a-5db9-9e88-d9cfaaf6ebdf'),
	('scheduled@2027-01-02T16:02:05Z/a', 'db30d1a3-334b-541f-8fc2-774533096061'),
	('scheduled@2027-01-02T16:02:05Z/b', '34ed50a1-7157-57de-9b09-78ffe014357c'),
	('sleeping/a', '68b45859-3a37-52d2-8f64-e3c00b0ce112'),
	('timing-out/a', '8d185c09-ee79-561f-8d30-f1fb1f9dda7b'),
	('backing-off/a', '85efd0a8-7906-5120-8173-08e81990a565'),
	('backing-off/b', 'cceaf25e-8bc6-54b4-b1ff-87eb5ad8a4ce');
SELECT pg_catalog.setval('durable.river_job_id_seq', 10, true);
SELECT pg_catalog.setval('durable.river_notification_id_seq', 1, false);
ALTER TABLE ONLY durable.datalayer_durable_heartbeat
    ADD CONSTRAINT datalayer_durable_heartbeat_pkey PRIMARY KEY (id);
ALTER TABLE ONLY durable.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (run_id, seq);
ALTER TABLE ONLY durable.message
    ADD CONSTRAINT message_key_key UNIQUE (key);
ALTER TABLE ONLY durable.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (run_id, spent, seq);
ALTER TABLE ONLY durable.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY durable.post
    ADD CONSTRAINT post_pkey PRIMARY KEY (run_id, kind, name, "position");
ALTER TABLE ONLY durable.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY durable.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY durable.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);
ALTER TABLE ONLY durable.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);
ALTER TABLE ONLY durable.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);
ALTER TABLE ONLY durable.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY durable.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY durable.run
    ADD CONSTRAINT run_uid_key UNIQUE (uid);
ALTER TABLE ONLY durable.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);
CREATE INDEX river_job_prioritized_fetching_index ON durable.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON durable.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON durable.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND durable.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON durable.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON durable.river_notification USING btree (topic, id);
CREATE INDEX run_by_status ON durable.run USING btree (status, updated_at, id);
CREATE INDEX run_cascading ON durable.run USING btree (id) WHERE cascading;
CREATE INDEX run_children ON durable.run USING btree (parent_uid, id) WHERE (parent_uid <> ''::text);
CREATE INDEX run_due ON durable.run USING btree (LEAST(wake_at, deadline)) WHERE (LEAST(wake_at, deadline) IS NOT NULL);
CREATE INDEX run_held ON durable.run USING btree (queue, ((epoch > 0)), priority DESC, queued_at, id) WHERE held;
CREATE INDEX run_held_by_key ON durable.run USING btree (queue, ((epoch > 0)), key, priority DESC, queued_at, id) WHERE held;
CREATE INDEX run_open ON durable.run USING btree (status, created_at, id) WHERE (status = ANY (ARRAY['queued'::text, 'running'::text, 'waiting'::text]));
CREATE INDEX run_queued ON durable.run USING btree (route, queue, updated_at) WHERE (route <> ''::text);
CREATE INDEX schedule_due ON durable.schedule USING btree (due_at);
