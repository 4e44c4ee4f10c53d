openapi: 3.0.3
info:
  title: Datalayer Durable
  version: "1"
  description: >-
    Start, watch, signal and cancel durable runs. A start, signal or cancel that
    answered 200 is stored. After a 503 its outcome is unknown: send it again.
servers:
  - url: /api/durable
security:
  - key: []
  - administrator: []

paths:
  /v1/workflows:
    post:
      operationId: start
      summary: Start a run, or answer the one that has this task_uid
      description: Needs the scope `start`.
      parameters:
        - { name: traceparent, in: header, description: W3C trace context., schema: { type: string } }
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Start" } } }
      responses:
        "200": { $ref: "#/components/responses/Run" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }
    get:
      operationId: list
      summary: List open runs, oldest first, then ended ones, latest first
      description: Needs the scope `read`. An empty parameter is no filter, and an unknown one is refused.
      parameters: &filters
        - { name: task_uid, in: query, schema: { type: string } }
        - { name: uid_prefix, in: query, description: How the uid starts., schema: { type: string } }
        - { name: workflow, in: query, schema: { type: string } }
        - { name: queue, in: query, schema: { type: string } }
        - { name: parent, in: query, description: The uid whose children to list., schema: { type: string } }
        - { name: status, in: query, description: "Statuses, `open` or `ended`, separated by commas.", schema: { type: string } }
        - { name: stalled, in: query, description: "If true, only stalled runs.", schema: { type: boolean } }
        - { name: unserved, in: query, description: "If true, only the open runs that no live worker could execute.", schema: { type: boolean } }
        - { name: paused, in: query, description: "If true, only paused runs.", schema: { type: boolean } }
        - { name: paused_by, in: query, description: "Only the runs that are paused by the bulk action with this id, or by this caller, and by nobody else.", schema: { type: string } }
        - { name: uid_contains, in: query, description: Any piece of the uid. No index serves it., schema: { type: string } }
        - { name: label, in: query, description: "A name, a colon and a value. A run must have all that are given.", schema: { type: array, items: { type: string } } }
        - { name: key, in: query, schema: { type: string } }
        - { name: version, in: query, description: The application version., schema: { type: string } }
        - { name: error_code, in: query, description: "That of a failed, cancelled or stalled run.", schema: { type: string } }
        - { name: created_after, in: query, description: "At or after a time with its zone, a date in UTC, or an age such as `90m` or `7d`.", schema: { type: string } }
        - { name: created_before, in: query, schema: { type: string } }
        - { name: ended_after, in: query, schema: { type: string } }
        - { name: ended_before, in: query, schema: { type: string } }
        - { name: limit, in: query, description: A page holds 1000 runs at most., schema: { type: integer, minimum: 1, default: 50 } }
        - { name: cursor, in: query, description: The `next_cursor` of the page before., schema: { type: string } }
      responses:
        "200":
          description: A page of runs.
          content: { application/json: { schema: { $ref: "#/components/schemas/Page" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/counts:
    parameters:
      - { name: group_by, in: query, schema: { type: string, enum: [status, workflow, version, error_code] } }
    get:
      operationId: count
      summary: Count the runs that a filter selects
      description: Needs the scope `read`. The count is exact, whatever `limit` and `cursor` are.
      parameters: *filters
      responses:
        "200":
          description: The counts.
          content: { application/json: { schema: { $ref: "#/components/schemas/Counts" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/workflows/{uid}:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    get:
      operationId: describe
      summary: Describe a run
      description: Needs the scope `read`.
      parameters:
        - name: wait
          in: query
          description: Wait this long for the run to end or stall, then describe it as it is. Seconds or a duration, up to `5m`.
          schema: { type: string }
        - { name: values, in: query, description: "`brief` leaves out arguments or a result over 16 KiB, and marks them so.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Run" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }
    delete:
      operationId: delete
      summary: Delete an ended run with all that it stored
      description: Needs the scope `repair`. Its children are runs of their own, and stay.
      responses:
        "200":
          description: The run is deleted.
          content: { application/json: { schema: { $ref: "#/components/schemas/Ack" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/workflows/{uid}/signal:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: signal
      summary: Send a run a signal
      description: Needs the scope `signal`, and `start` too with `or_start`. The signal is kept until the run takes it.
      parameters:
        - { name: Idempotency-Key, in: header, description: A repeat with the same key sends nothing., schema: { type: string } }
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Send" } } }
      responses: &command
        "200":
          description: The command is stored.
          content: { application/json: { schema: { $ref: "#/components/schemas/Ack" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/workflows/{uid}/update:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: update
      summary: Call a run, and wait for its answer
      description: Needs the scope `signal`, and `start` too with `or_start`. After a 200 or a 202 the request is stored.
      parameters:
        - { name: Idempotency-Key, in: header, description: "A repeat with the same key sends nothing, and gets the same answer.", schema: { type: string } }
        - { name: wait, in: query, description: "How long to wait once the request is stored. Seconds or a duration, up to `5m`.", schema: { type: string, default: "25" } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Send"
                - properties: { idempotency_key: { type: string, description: In place of the header. } }
      responses:
        <<: *command
        "200":
          description: The outcome is final. It is `replied`, `refused` or `unanswered`.
          content: &answer { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "202":
          description: The outcome is `pending` or `stalled`. Repeat the request with its key to wait again.
          content: *answer

  /v1/workflows/{uid}/cancel:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: cancel
      summary: Cancel a run
      description: Needs the scope `cancel`. After a 200 the run cleans up and ends `cancelled`.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Cancel" } } }
      responses: *command

  /v1/workflows/{uid}/pause:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: pause
      summary: Pause a run at its next step boundary
      description: Needs the scope `repair`.
      requestBody: &repair
        content: { application/json: { schema: { $ref: "#/components/schemas/Repair" } } }
      responses: *command

  /v1/workflows/{uid}/resume:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: resume
      summary: Let a paused run go on
      description: Needs the scope `repair`.
      requestBody: *repair
      responses: *command

  /v1/workflows/{uid}/retry:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: retry
      summary: Take a failed or stalled run up again where it stopped
      description: Needs the scope `repair`. If it can't tell which failures ended the run, its 409 lists them for `redo`.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Retry" } } }
      responses: *command

  /v1/workflows/{uid}/accept:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: accept
      summary: Have a stalled run go on despite the doubt that stalled it
      description: Needs the scope `repair`. It is refused unless `stalled.acceptable` is true.
      requestBody: *repair
      responses: *command

  /v1/workflows/{uid}/terminate:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: terminate
      summary: End an open run at once, with no clean-up
      description: Needs the scope `repair`. After a 200 the run is `cancelled`, with the error `TERMINATED`.
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Cancel" } } }
      responses: *command

  /v1/workflows/{uid}/fork:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    post:
      operationId: fork
      summary: Start a new run with this one's history up to a step
      description: Needs the scope `repair`.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Fork" } } }
      responses:
        <<: *command
        "200": { $ref: "#/components/responses/Run" }

  /v1/workflows/{uid}/state/{name}:
    parameters: [{ $ref: "#/components/parameters/UID" }, { $ref: "#/components/parameters/Name" }]
    get:
      operationId: state
      summary: Read the value that a run last published under a name
      description: Needs the scope `read`.
      responses: &watch
        "200":
          description: The value.
          content: { application/json: { schema: { $ref: "#/components/schemas/State" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/workflows/{uid}/streams/{name}:
    parameters: [{ $ref: "#/components/parameters/UID" }, { $ref: "#/components/parameters/Name" }]
    get:
      operationId: stream
      summary: Follow a run's stream
      description: Needs the scope `read`.
      parameters:
        - { name: after, in: query, description: Skip entries up to this id., schema: { type: integer, minimum: 0 } }
        - { name: Last-Event-ID, in: header, description: "Like `after`, and wins over it.", schema: { type: integer, minimum: 0 } }
      responses:
        <<: *watch
        "200":
          description: >-
            Server-Sent Events. Each entry has an `id` and its JSON as `data`. An `end`
            event follows the last entry of an ended run; an `error` event carries a `detail`.
          content: { text/event-stream: { schema: { type: string } } }

  /v1/workflows/{uid}/journal:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    get:
      operationId: journal
      summary: Read a page of all that a run recorded
      description: Needs the scope `read`. A page is up to 1000 records, oldest first.
      parameters:
        - { name: before, in: query, description: "The `earlier` of the page after. Without it, the latest page.", schema: { type: integer, minimum: 0 } }
      responses:
        <<: *watch
        "200":
          description: The page.
          content:
            application/json:
              schema:
                type: object
                required: [steps]
                properties:
                  steps: { type: array, items: { $ref: "#/components/schemas/Step" } }
                  earlier: { type: integer, description: Absent on the first page. }

  /v1/workflows/{uid}/outline:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    get:
      operationId: outline
      summary: List the names of all of a run's steps, and its failures
      description: Needs the scope `read`. Each list has at most 1000 entries, oldest first.
      responses:
        <<: *watch
        "200":
          description: The outline.
          content:
            application/json:
              schema:
                type: object
                required: [steps, causes, failures]
                properties:
                  steps: { type: array, items: { type: string } }
                  causes: { type: array, description: "The failures that a failed run's ending is made of, where that is known.", items: { $ref: "#/components/schemas/Step" } }
                  failures: { type: array, description: The latest of its other failures., items: { $ref: "#/components/schemas/Step" } }

  /v1/workflows/{uid}/values/{name}:
    parameters: [{ $ref: "#/components/parameters/UID" }, { $ref: "#/components/parameters/Name" }]
    get:
      operationId: value
      summary: Read one value whole
      description: Needs the scope `read`. The name is `arguments`, `result`, or the one in an `omitted`.
      responses:
        <<: *watch
        "200":
          description: The value.
          content: { application/json: { schema: { $ref: "#/components/schemas/JSON" } } }
        "409": { $ref: "#/components/responses/Conflict" }

  /v1/workflows/{uid}/published:
    parameters: [{ $ref: "#/components/parameters/UID" }]
    get:
      operationId: published
      summary: List the names of a run's states and streams
      description: Needs the scope `read`.
      responses:
        <<: *watch
        "200":
          description: At most 1000 of each.
          content:
            application/json:
              schema:
                type: object
                required: [states, streams]
                properties: { states: { type: array, items: { type: string } }, streams: { type: array, items: { type: string } } }

  /v1/session:
    get:
      operationId: session
      summary: Say who the caller is, and what this server would do for them
      description: Needs the scope `read`.
      responses:
        "200":
          description: The session.
          content:
            application/json:
              schema:
                type: object
                required: [caller, scopes, abilities]
                properties:
                  caller: { type: string }
                  scopes: { type: array, items: { type: string } }
                  abilities: { type: array, description: The optional parts of the API that the engine has., items: { type: string } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }

  /v1/bulk:
    post:
      operationId: startBulk
      summary: Count the runs that an action would reach, or with confirm start it
      description: Needs the scope `repair`, and also `cancel` or `signal` for those actions. An empty filter, `limit` and `cursor` are refused.
      parameters: *filters
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/BulkRequest" } } }
      responses: &bulk
        <<: *command
        "200":
          description: The bulk action as it now is.
          content: { application/json: { schema: { $ref: "#/components/schemas/Bulk" } } }
    get:
      operationId: bulks
      summary: List the latest 100 bulk actions, newest first
      description: Needs the scope `read`.
      responses:
        <<: *command
        "200":
          description: The bulk actions.
          content:
            application/json:
              schema: { type: object, required: [items], properties: { items: { type: array, items: { $ref: "#/components/schemas/Bulk" } } } }

  /v1/bulk/{id}:
    parameters: &bulkID [{ name: id, in: path, required: true, schema: { type: string } }]
    get:
      operationId: bulk
      summary: Read how far a bulk action has come
      description: Needs the scope `read`.
      responses: *bulk

  /v1/bulk/{id}/stop:
    parameters: *bulkID
    post:
      operationId: stopBulk
      summary: Stop a bulk action for good
      description: Needs the scope `repair`. The runs of the second that is under way are still acted on.
      responses: *bulk

  /v1/throughput:
    get:
      operationId: throughput
      summary: Count the runs that ended in each of the last 60 intervals
      description: Needs the scope `read`.
      parameters:
        - { name: interval, in: query, description: "Whole seconds, or a duration, up to a day.", schema: { type: string, default: "60" } }
      responses: &inspect
        "200":
          description: The counts that are not zero, in order of time.
          content: { application/json: { schema: { $ref: "#/components/schemas/Throughput" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "422": { $ref: "#/components/responses/Invalid" }
        "501": { $ref: "#/components/responses/Unsupported" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/schedules:
    get:
      operationId: schedules
      summary: List the schedules
      description: Needs the scope `read`.
      responses:
        <<: *inspect
        "200":
          description: The schedules, by name.
          content:
            application/json:
              schema: { type: object, required: [items], properties: { items: { type: array, items: { $ref: "#/components/schemas/Schedule" } } } }
    post:
      operationId: createSchedule
      summary: Create a schedule
      description: Needs the scopes `repair` and `start`. 409 if the name is in use.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, cron, workflow]
              properties:
                name: { type: string }
                cron: { type: string }
                time_zone: { type: string, default: UTC }
                overlap: { type: string, description: "skip, which is the default, wait or allow." }
                catch_up: { type: string, description: "latest, which is the default, all or none." }
                workflow: { type: string }
                queue: { type: string, description: Empty for the workflow's own queue. }
                arguments: { $ref: "#/components/schemas/JSON" }
      responses: *command

  /v1/schedules/{name}:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    delete:
      operationId: deleteSchedule
      summary: Delete a schedule, and leave its runs as they are
      description: Needs the scope `repair`.
      responses: *command

  /v1/schedules/{name}/pause:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    post:
      operationId: pauseSchedule
      summary: Drop a schedule's ticks until it is resumed, and end its backfill
      description: Needs the scope `repair`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                reason: { type: string }
      responses: *command

  /v1/schedules/{name}/resume:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    post:
      operationId: resumeSchedule
      summary: Have a paused schedule go on from its next tick
      description: Needs the scope `repair`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                reason: { type: string }
      responses: *command

  /v1/schedules/{name}/trigger:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    post:
      operationId: triggerSchedule
      summary: Start a run of a schedule now
      description: Needs the scope `repair`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [task_uid]
              properties:
                task_uid: { type: string }
                overlapping: { type: boolean, description: Exempts what it starts from the overlap policy. }
                reason: { type: string }
      responses:
        <<: *command
        "200": { $ref: "#/components/responses/Run" }

  /v1/schedules/{name}/backfill:
    parameters: [{ $ref: "#/components/parameters/Name" }]
    post:
      operationId: backfillSchedule
      summary: Give a run to each past tick in a range that has none
      description: Needs the scope `repair`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [from, to]
              properties:
                from: { type: string, format: date-time }
                to: { type: string, format: date-time }
                overlapping: { type: boolean, description: Exempts what it starts from the overlap policy. }
                reason: { type: string }
      responses: *command

  /v1/operations:
    get:
      operationId: operations
      summary: Describe this deployment
      description: Needs the scope `read`.
      responses:
        "200":
          description: The deployment.
          content: { application/json: { schema: { $ref: "#/components/schemas/Operations" } } }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /healthz:
    get:
      operationId: healthz
      summary: The process is up
      security: []
      responses:
        "200":
          description: It is up; nothing else is claimed.
          content:
            application/json:
              schema: { type: object, required: [status, version], properties: { status: { type: string, enum: [ok] }, version: { type: string } } }

  /readyz:
    get:
      operationId: readyz
      summary: Whether work may be sent here
      security: []
      responses:
        "200":
          description: Every part is ready.
          content: { application/json: { schema: { $ref: "#/components/schemas/Readiness" } } }
        "503":
          description: A part is down.
          content: { application/json: { schema: { $ref: "#/components/schemas/Readiness" } } }

  /version:
    get:
      operationId: version
      summary: The server's version
      security: []
      responses:
        "200":
          description: The version.
          content:
            application/json:
              schema: { type: object, required: [version], properties: { version: { type: string } } }

  /v1/ping:
    get:
      operationId: ping
      summary: The API answers
      security: []
      responses:
        "200":
          description: It answers.
          content:
            application/json:
              schema: { type: object, required: [success, message], properties: { success: { type: boolean }, message: { type: string } } }

  /openapi.json:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200":
          description: The document.
          content: { application/json: { schema: { type: object } } }

components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-API-Key }
    administrator: { type: http, scheme: bearer, description: "A platform administrator's token, where the server accepts those." }

  parameters:
    UID: { name: uid, in: path, required: true, description: "The run's task_uid, percent-encoded.", schema: { type: string } }
    Name: { name: name, in: path, required: true, schema: { type: string } }

  responses:
    Run:
      description: The run.
      content: { application/json: { schema: { $ref: "#/components/schemas/WholeRun" } } }
    Unauthenticated:
      description: The credential is missing or unknown.
      content: &problem { application/json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Forbidden: { description: The caller lacks the scope or the role., content: *problem }
    NotFound: { description: There is no such run or value., content: *problem }
    Conflict: { description: "The run has ended, or its state does not allow this.", content: *problem }
    TooLarge: { description: The body or a value in it is past its limit., content: *problem }
    Invalid: { description: The request is not valid. The detail names the field., content: *problem }
    Unsupported: { description: This engine cannot do that., content: *problem }
    Unavailable: { description: The engine did not answer. The request may have taken effect., content: *problem }

  schemas:
    JSON: { description: Any JSON. Numbers keep all their digits., nullable: true }
    Time: { type: string, format: date-time }
    Status: { type: string, enum: [queued, running, waiting, completed, failed, cancelled] }
    Problem:
      type: object
      required: [detail]
      properties: { detail: { type: string, minLength: 1 } }

    Start:
      type: object
      required: [workflow, task_uid]
      properties:
        workflow: { type: string, description: A name from the `catalog` of /v1/operations. }
        task_uid: { type: string, maxLength: 255 }
        queue: { type: string, description: Empty for the workflow's own queue. }
        arguments: { $ref: "#/components/schemas/JSON" }
        again: { type: boolean, description: Start a new run if the one that has this task_uid has ended. }
        labels: { type: object, additionalProperties: { type: string }, maxProperties: 30, description: What a search can find the run by. }
    Send:
      type: object
      required: [name]
      properties:
        name: { type: string }
        payload: { $ref: "#/components/schemas/JSON" }
        or_start:
          type: object
          description: The run to start, in the same commit, unless the uid has an open one.
          required: [workflow]
          properties:
            workflow: { type: string }
            queue: { type: string, description: Empty for the workflow's own queue. }
            arguments: { $ref: "#/components/schemas/JSON" }
            labels: { type: object, additionalProperties: { type: string }, maxProperties: 30 }
    Answer:
      type: object
      required: [outcome, idempotency_key]
      properties:
        outcome: { type: string, enum: [replied, refused, unanswered, pending, stalled] }
        reply: { $ref: "#/components/schemas/JSON" }
        error: { $ref: "#/components/schemas/Error" }
        idempotency_key: { type: string, description: "The request's, or else one that the server chose." }
    Cancel:
      type: object
      properties: { reason: &reason { type: string, maxLength: 4096, description: Why. It is kept with the run. } }
    Repair:
      type: object
      properties: { reason: *reason }
    Retry:
      type: object
      properties:
        reason: *reason
        redo:
          type: array
          items: { type: string }
          description: The failed operations to do again, or none if it is empty. Without it, those that ended the run are.
    Fork:
      type: object
      required: [task_uid]
      properties:
        task_uid: { type: string, maxLength: 255, description: The new run's uid. }
        step: { type: string, description: The first step that the new run does again; empty for all of them. }
        reason: *reason
    Ack:
      type: object
      required: [ok]
      properties:
        ok: { type: boolean, enum: [true] }
        reports:
          type: object
          description: What other services said when a cancel was passed on, by service.
          additionalProperties:
            type: object
            required: [cancelled]
            properties: { cancelled: { type: boolean }, state: { type: string }, detail: { type: string } }
    State:
      type: object
      required: [name, value]
      properties:
        name: { type: string }
        value: { $ref: "#/components/schemas/JSON" }
    Page:
      type: object
      required: [items]
      properties:
        items: { type: array, items: { $ref: "#/components/schemas/Run" } }
        next_cursor: { type: string, description: Absent on the last page. }

    Counts:
      type: object
      required: [total, groups]
      properties:
        total: { type: integer }
        groups:
          type: array
          description: The largest first. The value is empty for the runs that have no version, or no error.
          items:
            type: object
            required: [value, runs]
            properties: { value: { type: string }, runs: { type: integer } }
    BulkAction: { type: string, enum: [cancel, terminate, retry, pause, resume, signal, delete] }
    BulkRequest:
      type: object
      required: [action]
      properties:
        action: { $ref: "#/components/schemas/BulkAction" }
        confirm: { type: integer, description: "A preview's `total`. Without it nothing is done. If more runs match, the answer is 409." }
        id: { type: string, description: Makes a repeat safe. }
        all: { type: boolean, description: Must be true if there is no filter. }
        reason: { type: string }
        name: { type: string, description: The signal's. }
        payload: { $ref: "#/components/schemas/JSON" }
        rate: { type: integer, minimum: 1, maximum: 1000, default: 100, description: The most runs in a second. }
    Bulk:
      type: object
      required: [id, action, filter, rate, state, total, done, refused, refusals, requested_by]
      properties:
        id: { type: string }
        action: { $ref: "#/components/schemas/BulkAction" }
        filter: { type: string, description: "A query string, with only the statuses that the action is for." }
        name: { type: string }
        reason: { type: string }
        rate: { type: integer }
        state: { type: string, enum: [preview, running, stopped, completed] }
        total: { type: integer, description: How many runs matched at the start. }
        done: { type: integer }
        refused: { type: integer }
        refusals:
          type: array
          description: The first 100.
          items: { type: object, required: [uid, detail], properties: { uid: { type: string }, detail: { type: string } } }
        requested_by: { type: string }
        stopped_by: { type: string }
        created_at: { $ref: "#/components/schemas/Time" }
        updated_at: { $ref: "#/components/schemas/Time" }
    WholeRun:
      allOf:
        - $ref: "#/components/schemas/Run"
        - required: [arguments, result, steps, waiting_on, signals]
    Run:
      type: object
      required: [uid, task_uid, workflow, queue, status, error, application_version, started_by, created_at, updated_at]
      properties:
        uid: { type: string }
        task_uid: { type: string, description: Always equal to `uid`. }
        workflow: { type: string }
        queue: { type: string }
        status: { $ref: "#/components/schemas/Status" }
        arguments: { $ref: "#/components/schemas/JSON" }
        result: { $ref: "#/components/schemas/JSON" }
        error: { $ref: "#/components/schemas/Error" }
        steps: { type: array, items: { $ref: "#/components/schemas/Step" } }
        arguments_omitted: { $ref: "#/components/schemas/Omitted" }
        result_omitted: { $ref: "#/components/schemas/Omitted" }
        no_retry: { type: string, description: "Why a retry of this failed run would be refused, if that is certain." }
        steps_truncated: { type: boolean, description: "`steps` holds only the latest of a long history." }
        waiting_on:
          type: array
          description: Any one of these wakes the run.
          items:
            type: object
            required: [kind]
            properties:
              kind: { type: string, enum: [signal, update, answer, timer, child, retry, lock, turn, rate] }
              name: { type: string, description: "The signal's or the update's name, the child's uid or the step to retry. For a lock, a turn or a rate, the lock's or the workflow's name, a slash and the key." }
              held_by: { type: string, description: "The uid of the run that has had the lock or the turn the longest." }
              until: { $ref: "#/components/schemas/Time" }
        signals:
          type: array
          items:
            type: object
            required: [name, sent_by, sent_at]
            properties:
              name: { type: string }
              payload: { $ref: "#/components/schemas/JSON" }
              omitted: { $ref: "#/components/schemas/Omitted" }
              sent_by: { type: string }
              sent_at: { $ref: "#/components/schemas/Time" }
              unread: { type: boolean, description: "The run has not received it. One that has completed or been cancelled never will." }
              update: { type: boolean, description: It is an update's request. }
        interventions:
          type: array
          description: Who did what to the run, when and why. These are the latest 20, oldest first. A fork is noted on the new run.
          items: { $ref: "#/components/schemas/Intervention" }
        cancel:
          type: object
          description: Present once a cancel or a termination has been accepted.
          required: [reason, requested_by]
          properties:
            reason: { type: string }
            requested_by: { type: string }
            requested_at: { $ref: "#/components/schemas/Time" }
            terminated: { type: boolean, description: "The run was ended at once, with no clean-up." }
            expired: { type: boolean, description: The run's deadline made the request. }
            skipped: { type: boolean, description: Another run had its turn. }
        stalled: { $ref: "#/components/schemas/Stall" }
        paused: { type: boolean }
        unserved: { type: boolean, description: The run is open and no live worker could execute it. }
        application_version: { type: string, description: Empty until a worker first takes the run. }
        generations:
          type: array
          description: The run's earlier stretches, oldest first.
          items:
            type: object
            required: [number, application_version, reason, retired_at]
            properties:
              number: { type: integer }
              reason: { type: string, enum: [adopted, retried] }
              retired_by: { type: string }
              application_version: { type: string }
              retired_at: { $ref: "#/components/schemas/Time" }
        executor: { type: string }
        parent: { type: string }
        forked_from: { type: string }
        previous: { type: string, description: The uid under which the run that had this uid before can be read. }
        started_by: { type: string }
        key: { type: string }
        labels: { type: object, additionalProperties: { type: string } }
        created_at: { $ref: "#/components/schemas/Time" }
        deadline: { $ref: "#/components/schemas/Time" }
        updated_at: { $ref: "#/components/schemas/Time" }
        ended_at: { $ref: "#/components/schemas/Time" }
    Error:
      type: object
      nullable: true
      required: [code, message, step]
      properties:
        code: { type: string }
        message: { type: string }
        step: { type: string }
        details: { $ref: "#/components/schemas/JSON" }
    Stall:
      type: object
      description: Why an open run can't go on as it is. Its `status` is then `waiting`.
      required: [code, message, step, application_version, since, acceptable]
      properties:
        code: { type: string, description: "Such as `JOURNAL_MISMATCH`, `PANIC`, `BAD_VALUE`, `MISUSE` or `QUARANTINED`." }
        message: { type: string, description: It may have several lines. }
        step: { type: string }
        details: { $ref: "#/components/schemas/JSON" }
        application_version: { type: string, description: The version that the run stalled on. }
        since: { $ref: "#/components/schemas/Time" }
        acceptable: { type: boolean, description: "The cause is a doubt, which `accept` settles." }
    Omitted:
      type: object
      description: It stands for a value that is left out, because it is over 16 KiB or is encrypted.
      properties:
        name: { type: string, description: "What to read it by, under `values`." }
        bytes: { type: integer }
        encrypted: { type: boolean }
    Step:
      type: object
      required: [name, kind, occurrence, status]
      properties:
        name: { type: string }
        kind: { type: string }
        branch: { type: string }
        occurrence: { type: integer }
        status: { $ref: "#/components/schemas/Status" }
        attempts: { type: integer }
        omitted: { $ref: "#/components/schemas/Omitted" }
        position: { type: integer, description: That of its latest record in the journal. }
        result: { $ref: "#/components/schemas/JSON" }
        error: { $ref: "#/components/schemas/Error" }
        started_at: { $ref: "#/components/schemas/Time" }
        ended_at: { $ref: "#/components/schemas/Time" }
        earlier:
          type: array
          description: The operation as it was before each retry of the run that had it done again, oldest first.
          items: { $ref: "#/components/schemas/Step" }

    Throughput:
      type: object
      required: [since, interval_seconds, intervals, endings]
      properties:
        since: { $ref: "#/components/schemas/Time" }
        interval_seconds: { type: integer }
        intervals: { type: integer }
        partial_until: { type: string, format: date-time, description: "Over 50,000 runs ended in one way, so the counts before this are too low." }
        endings:
          type: array
          items:
            type: object
            required: [queue, status, start, runs]
            properties:
              queue: { type: string }
              status: { $ref: "#/components/schemas/Status" }
              start: { $ref: "#/components/schemas/Time" }
              runs: { type: integer }
    Intervention:
      type: object
      required: [action, reason, requested_by, requested_at]
      properties:
        action: { type: string, enum: [pause, resume, retry, accept, fork, cancel, terminate, trigger, backfill] }
        reason: { type: string }
        requested_by: { type: string }
        requested_at: { $ref: "#/components/schemas/Time" }
        error: { $ref: "#/components/schemas/Error" }

    Schedule:
      type: object
      required: [name, workflow, queue, cron, time_zone, next]
      properties:
        name: { type: string }
        workflow: { type: string }
        queue: { type: string }
        cron: { type: string }
        time_zone: { type: string }
        next: { $ref: "#/components/schemas/Time" }
        last_uid: { type: string }
        skipped: { type: integer, description: The ticks that it has dropped because that run was open. }
        paused: { type: boolean }
        backfill:
          type: object
          description: The backfill that is under way, if any.
          required: [first, last, next]
          properties:
            first: { $ref: "#/components/schemas/Time" }
            last: { $ref: "#/components/schemas/Time" }
            next: { $ref: "#/components/schemas/Time" }
            overlapping: { type: boolean }
        interventions:
          type: array
          description: The latest 20, oldest first.
          items: { $ref: "#/components/schemas/Intervention" }

    Operations:
      type: object
      required: [engine, durable, serving, versioned, healthy, detail, application_version, synchronous_replication,
        catalog_version, catalog, queues, executors, stalled, worker_versions, recent_runs, checked_at]
      properties:
        engine: { type: string }
        durable: { type: boolean, description: What is accepted now would survive this process. }
        serving: { type: boolean, description: This process takes work from its queues. }
        versioned: { type: boolean, description: Runs stay with the application version that began them. }
        restarts: { type: boolean, description: "The server takes `again` and `or_start`." }
        encrypted: { type: boolean, description: The workers store values through a codec that this process lacks. }
        healthy: { type: boolean, description: "The engine answers, no backlog lacks a worker, and no run is stalled." }
        detail: { type: string }
        application_version: { type: string }
        synchronous_replication: { type: boolean }
        catalog_version: { type: string }
        catalog:
          type: array
          items:
            type: object
            required: [name, queue]
            properties:
              name: { type: string }
              queue: { type: string }
              steps: { type: array, items: { type: string } }
              signals: { type: array, items: { type: string } }
              updates: { type: array, items: { type: string } }
              summary: { type: string }
              heartbeat_seconds: { type: number }
              arguments: { description: A JSON Schema. }
              update_payloads: { type: object, additionalProperties: { description: A JSON Schema. } }
              signal_payloads: { type: object, additionalProperties: { description: A JSON Schema. } }
        queues:
          type: array
          items:
            type: object
            required: [name, backlog, oldest_wait_seconds, polled]
            properties:
              name: { type: string }
              backlog: { type: integer }
              oldest_wait_seconds: { type: number }
              polled: { type: boolean }
              unserved: { type: object, description: "The runs of the backlog that no live worker can take, by workflow.", additionalProperties: { type: integer } }
              limits:
                type: object
                properties: { concurrency: { type: integer }, per_key: { type: integer }, rate: { type: integer }, period_seconds: { type: number } }
        executors:
          type: array
          items:
            type: object
            required: [id, name, application_version, queues, draining, last_seen]
            properties:
              id: { type: string }
              name: { type: string }
              application_version: { type: string }
              queues: { type: array, items: { type: string } }
              draining: { type: boolean }
              last_seen: { $ref: "#/components/schemas/Time" }
        stalled: { type: object, description: The number of stalled runs of each workflow that has any., additionalProperties: { type: integer } }
        worker_versions: { type: array, items: { type: string } }
        recent_runs: { type: array, maxItems: 20, items: { $ref: "#/components/schemas/Run" } }
        checked_at: { $ref: "#/components/schemas/Time" }
    Readiness:
      type: object
      required: [ready, parts, detail]
      properties:
        ready: { type: boolean }
        detail: { type: string }
        parts:
          type: object
          required: [frontend, database, workers]
          properties:
            frontend: { $ref: "#/components/schemas/Part" }
            database: { $ref: "#/components/schemas/Part" }
            workers: { $ref: "#/components/schemas/Part" }
    Part:
      type: object
      required: [ready, detail]
      properties: { ready: { type: boolean }, detail: { type: string } }
