# Needs the three secrets below in .env; docs/deployment.md shows how to make them.
name: tastegraph

x-tastegraph: &tastegraph
  build:
    context: .
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  restart: unless-stopped
  init: true
  read_only: true
  # The server gives requests in flight two minutes, and Compose would kill it after ten seconds.
  stop_grace_period: 130s
  environment: &environment
    TASTEGRAPH_DATABASE_URL: postgresql://tastegraph@postgres/tastegraph
    # Apart from the URL, a password may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    TASTEGRAPH_REDIS_URL: redis://redis
    TASTEGRAPH_API_KEY: ${TASTEGRAPH_API_KEY:?set TASTEGRAPH_API_KEY in .env}
    TASTEGRAPH_ADMIN_KEY: ${TASTEGRAPH_ADMIN_KEY:?set TASTEGRAPH_ADMIN_KEY in .env}
    TASTEGRAPH_SCALE: ${TASTEGRAPH_SCALE:-}
    TASTEGRAPH_DEVICE: ${TASTEGRAPH_DEVICE:-}
    TASTEGRAPH_AUTO_RETRAIN: ${TASTEGRAPH_AUTO_RETRAIN:-}
    TASTEGRAPH_CACHE_TTL: ${TASTEGRAPH_CACHE_TTL:-}
    TASTEGRAPH_LOG_REQUESTS: ${TASTEGRAPH_LOG_REQUESTS:-}
  volumes:
    - tastegraph:/data
    # Uploads wait here, and can be too large for a tmpfs.
    - /tmp
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  api:
    <<: *tastegraph
    command: [serve, --host, 0.0.0.0, --no-trainer]
    environment:
      <<: *environment
      # The device in .env is the trainer's: only that service is given a GPU.
      TASTEGRAPH_DEVICE: auto
    ports:
      - "${PORT:-8000}:8000"

  trainer:
    <<: *tastegraph
    command: [trainer]
    healthcheck:
      disable: true

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tastegraph
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first-run set-up listens on the socket alone and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tastegraph]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    volumes:
      - redis:/data

volumes:
  tastegraph:
  postgres:
  redis:
