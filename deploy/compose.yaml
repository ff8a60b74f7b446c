# stoprule with PostgreSQL, Prometheus and Grafana, published on this machine's loopback only.
#   POSTGRES_PASSWORD=... GRAFANA_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: stoprule

services:
  stoprule:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      STOPRULE_DB: postgresql://stoprule@postgres:5432/stoprule
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
      # Before you publish a port beyond loopback, replace this with STOPRULE_TOKENS.
      STOPRULE_ALLOW_ANONYMOUS: "true"
      # The name that Prometheus scrapes it under.
      STOPRULE_HTTP_HOST: stoprule
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9464:9464
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 10s
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: stoprule
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stoprule]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's user admin}
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

volumes:
  postgres:
  prometheus:
  grafana:
