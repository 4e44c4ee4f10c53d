version: "2"
sql:
  - engine: postgresql
    schema: [river_job.sql, bootstrap.sql, migrations]
    queries: queries
    gen:
      go:
        package: db
        out: internal/db
        sql_package: pgx/v5
        omit_unused_structs: true
        omit_sqlc_version: true
        query_parameter_limit: 4
        initialisms: [id, uid]
        rename:
          durable_run_state: RunState
          durable_schedule: Schedule
          durable_journal: Journal
          durable_message: Message
