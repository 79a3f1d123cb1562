# From the repository's root: docker build --file deploy/Dockerfile --tag fairmon:0.3.0 .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY monitor monitor
COPY deploy deploy
COPY grafana grafana
COPY docs docs
RUN python -m venv /opt/fairmon \
    && /opt/fairmon/bin/pip install --no-cache-dir '.[confluent,delta,postgres]'

FROM python:3.13-slim
COPY --from=build /opt/fairmon /opt/fairmon
# The compose stack's promtool, which is another user, reads a file from this folder.
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/fairmon fairmon \
    && chmod 711 /var/lib/fairmon
ENV PATH=/opt/fairmon/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/fairmon
EXPOSE 11980
ENTRYPOINT ["fairmon"]
CMD ["run", "--config", "/etc/fairmon/fairmon.yml"]
