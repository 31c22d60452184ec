# From the repository's root: docker build -f deploy/Dockerfile -t sluicegate .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package sluicegate-cli

FROM debian:bookworm-slim
# Root certificates are for TLS to Redis, upstreams and key sets. Time zones are for calendar quotas.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/sluicegate /usr/local/bin/sluicegate
USER 65532:65532
ENV SLUICEGATE_LISTEN=0.0.0.0:8080 SLUICEGATE_CONTROL=0.0.0.0:8081 SLUICEGATE_LOG_FORMAT=json
EXPOSE 8080 8081
ENTRYPOINT ["sluicegate"]
CMD ["serve", "--config", "/etc/sluicegate/policy.toml"]
