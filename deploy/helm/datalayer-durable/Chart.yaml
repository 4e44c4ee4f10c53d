apiVersion: v2
name: datalayer-durable
description: Datalayer's durable workflows, with one Deployment for each queue.
type: application
version: 1.0.0
# The image's tag, and the version that runs are pinned to. Raise it with every build.
appVersion: "1.0.0"
