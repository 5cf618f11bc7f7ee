# Countersign on PostgreSQL. docs/install.md says how to start it.
services:
  countersign:
    build: .
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      COUNTERSIGN_DB: postgres://countersign@postgres/countersign
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in a file named .env}
      # COUNTERSIGN_APPLY: /etc/countersign
    ports: ["127.0.0.1:7420:7420"]
    volumes:
      - trail-key:/data
      # - ./workspace:/etc/countersign:ro
    # Calls in flight get their 30 s to finish.
    stop_grace_period: 45s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: countersign
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in a file named .env}
    healthcheck:
      # Over TCP, which the first start's temporary server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, countersign]
      interval: 2s
      retries: 30
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

volumes:
  postgres:
  trail-key:
