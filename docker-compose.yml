# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --build --detach --wait        (add `--profile replica` before `up` for a second replica)
# docker compose cp hub:/data/kubeconfig .
name: berth

x-environment: &environment
  BERTH_DATABASE_URL: postgresql://berth@postgres/berth
  # Apart from the URL, so that it needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, in .env for example}
  BERTH_PLAIN_HOST: 0.0.0.0 # published on the host's loopback only
  BERTH_TLS_NAME: hub,replica,${BERTH_TLS_NAME:-}
  BERTH_LOG_FORMAT: ${BERTH_LOG_FORMAT:-text}

x-hub: &hub
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 20s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: berth
      POSTGRES_DB: berth
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, in .env for example}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while the image sets the database up, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=berth]
      interval: 2s
      retries: 30

  hub:
    <<: *hub
    depends_on:
      postgres: {condition: service_healthy}
    environment: *environment
    ports: ["${BERTH_PUBLISH:-127.0.0.1}:8443:8443", "127.0.0.1:8480:8480"]
    volumes: ["hub:/data"]

  replica:
    <<: *hub
    profiles: [replica]
    depends_on:
      hub: {condition: service_healthy}
    environment:
      <<: *environment
      BERTH_TLS_PORT: "8444"
      BERTH_PORT: "8481"
      BERTH_TLS_NAME: ""
      # The first replica's certificate, so that one kubeconfig trusts both.
      BERTH_TLS_CERT: /hub/server.pem
      BERTH_TLS_CA: /hub/ca.pem
    ports: ["${BERTH_PUBLISH:-127.0.0.1}:8444:8444", "127.0.0.1:8481:8481"]
    volumes: ["replica:/data", "hub:/hub:ro"]

volumes:
  postgres:
  hub:
  replica:
