# NATS, and one container for each worker. Put these in .env first; docs/operations.md shows how:
# REKNIT_OPERATOR_PASSWORD, REKNIT_WORKER_PASSWORD, REKNIT_AGENT_PASSWORD.
# All else in .env, such as a model's key, reaches the workers.

name: reknit

x-environment: &environment
  REKNIT_URL: nats://nats:4222
  REKNIT_NODE: compose  # the same in all, so that they share one workspace
  NATS_USER: worker
  NATS_PASSWORD: ${REKNIT_WORKER_PASSWORD:?choose a password}
  REKNIT_WORKSPACE: /workspace  # in .env, this is its path on the host
  REKNIT_OPERATOR_PASSWORD: ""  # these are in .env too, and are for the server alone
  REKNIT_WORKER_PASSWORD: ""
  REKNIT_AGENT_PASSWORD: ""

x-worker: &worker
  image: reknit:local
  pull_policy: never  # the console's service builds it
  env_file: .env
  environment: *environment
  volumes: ["state:/state", "${REKNIT_WORKSPACE:-workspace}:/workspace"]
  depends_on: {nats: {condition: service_healthy}}
  healthcheck:
    test: [CMD-SHELL, "find /tmp/ready -newermt '-20 seconds' | grep -q ."]
    interval: 10s
    start_period: 60s
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nats:
    image: nats:2.15-alpine
    command: [nats-server, --config, /etc/reknit/single.conf]
    environment:  # NATS parses these, hence the inner quotes
      NATS_LISTEN: '"0.0.0.0:4222"'
      NATS_MONITOR: '"127.0.0.1:8222"'
      NATS_STORE: '"/data"'
      REKNIT_OPERATOR_PASSWORD: '"${REKNIT_OPERATOR_PASSWORD:?choose a password}"'
      REKNIT_WORKER_PASSWORD: '"${REKNIT_WORKER_PASSWORD:?choose a password}"'
      REKNIT_AGENT_PASSWORD: '"${REKNIT_AGENT_PASSWORD:?choose a password}"'
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data", "./deploy/nats:/etc/reknit:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 5s
    restart: unless-stopped

  console:
    <<: *worker
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        APT_PACKAGES: ${REKNIT_APT_PACKAGES:-}
        PIP_PACKAGES: ${REKNIT_PIP_PACKAGES:-pytest}
        NPM_PACKAGES: ${REKNIT_NPM_PACKAGES:-}
    command: [run, console, --ready-file, /tmp/ready, --http-port, "8420"]
    environment: {<<: *environment, REKNIT_CONSOLE__HOST: 0.0.0.0}
    ports: ["127.0.0.1:8420:8420"]

  analyst: {<<: *worker, command: [run, analyst, --ready-file, /tmp/ready]}
  breaker: {<<: *worker, command: [run, breaker, --ready-file, /tmp/ready]}
  builder: {<<: *worker, command: [run, builder, --ready-file, /tmp/ready]}
  costs: {<<: *worker, command: [run, costs, --ready-file, /tmp/ready]}
  digest: {<<: *worker, command: [run, digest, --ready-file, /tmp/ready]}
  dispatcher: {<<: *worker, command: [run, dispatcher, --ready-file, /tmp/ready]}
  evolve: {<<: *worker, command: [run, evolve, --ready-file, /tmp/ready]}
  hooks: {<<: *worker, command: [run, hooks, --ready-file, /tmp/ready]}
  ledger: {<<: *worker, command: [run, ledger, --ready-file, /tmp/ready]}
  lessons: {<<: *worker, command: [run, lessons, --ready-file, /tmp/ready]}
  notifier: {<<: *worker, command: [run, notifier, --ready-file, /tmp/ready]}
  recovery: {<<: *worker, command: [run, recovery, --ready-file, /tmp/ready]}
  reflection: {<<: *worker, command: [run, reflection, --ready-file, /tmp/ready]}
  repair: {<<: *worker, command: [run, repair, --ready-file, /tmp/ready]}
  research: {<<: *worker, command: [run, research, --ready-file, /tmp/ready]}
  tickets: {<<: *worker, command: [run, tickets, --ready-file, /tmp/ready]}
  workspace: {<<: *worker, command: [run, workspace, --ready-file, /tmp/ready]}

volumes:
  nats:
  state:
  workspace:
