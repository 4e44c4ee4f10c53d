-- Never executed: this tells sqlc the columns of DBOS's tables that the queries read.

CREATE SCHEMA dbos;

CREATE TABLE dbos.workflow_status (workflow_uuid text NOT NULL, status text, name text NOT NULL, inputs text, created_at bigint);
CREATE TABLE dbos.workflow_input (workflow_uuid text NOT NULL, inputs text);
CREATE TABLE dbos.notifications (destination_uuid text, topic text, message text, created_at_epoch_ms bigint);
