# PostgreSQL, Temporal and its Web UI, one kalends server and any number of workers.
#
#   printf 'KALENDS_TOKEN=%s\nPOSTGRES_PASSWORD=%s\n' "$(openssl rand -hex 24)" "$(openssl rand -hex 24)" > .env
#   docker compose up --detach --scale worker=3
#
# Neither secret has a default: without them PostgreSQL and kalends refuse to start.
name: kalends

x-kalends: &kalends
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    KALENDS_DATABASE_URL: postgres://kalends@postgres/kalends?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
    KALENDS_TOKEN: ${KALENDS_TOKEN:-}
    KALENDS_READ_TOKEN: ${KALENDS_READ_TOKEN:-}
    KALENDS_TEMPORAL_UI_URL: http://127.0.0.1:8233
    TEMPORAL_ADDRESS: temporal:7233
  volumes:
    - files:/data
  depends_on:
    postgres: {condition: service_healthy}

services:
  server:
    <<: *kalends
    command: [serve, --no-worker]
    ports: ["127.0.0.1:8470:8470"]

  worker:
    <<: *kalends
    command: [worker]
    deploy: {replicas: 2}

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, max_connections=300, -c, shared_buffers=256MB, -c, max_wal_size=4GB, -c, jit=off]
    shm_size: 256mb
    environment:
      POSTGRES_USER: kalends
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kalends]
      interval: 2s
      retries: 60

  temporal-schema:
    image: &temporal-tools temporalio/admin-tools:1.31.0
    environment:
      SQL_PLUGIN: postgres12_pgx
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: kalends
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-}
    command:
      - sh
      - -ec
      - |
        prepare() {
          temporal-sql-tool --database "$$1" create-database
          temporal-sql-tool --database "$$1" setup-schema --version 0.0
          temporal-sql-tool --database "$$1" update-schema --schema-name "postgresql/v12/$$2"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12_pgx
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: kalends
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tuning.yaml
    configs:
      - {source: temporal-tuning, target: /etc/temporal/tuning.yaml}
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: *temporal-tools
    restart: on-failure
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - sh
      - -c
      - temporal operator namespace describe --namespace default || temporal operator namespace create --namespace default --retention 72h
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}

configs:
  temporal-tuning:
    content: |
      frontend.enableServerVersionCheck: [{value: false}]
      history.transferProcessorMaxPollRPS: [{value: 1000}]
      history.workflowIdReuseMinimalInterval: [{value: 0s}]

volumes:
  postgres:
  files:
