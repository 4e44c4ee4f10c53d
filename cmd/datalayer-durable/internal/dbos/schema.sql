-- Never executed: this tells sqlc the one column of DBOS's tables that a query reads.

CREATE SCHEMA dbos;

CREATE TABLE dbos.workflow_status (status text);
