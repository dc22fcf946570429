# Any image with Python 3.11 or later, its venv module and a shell will do.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY constraints.txt setup.cfg pyproject.toml README.md ./
COPY actors actors
COPY adapters adapters
RUN python3 -m venv /opt/svcmirror \
    && /opt/svcmirror/bin/pip install --no-cache-dir --constraint constraints.txt '.[grpc]' \
    && /opt/svcmirror/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
COPY --from=build /opt/svcmirror /opt/svcmirror
# Where the cluster's identity is remembered, whichever user the container is given.
RUN mkdir -p /var/lib/svcmirror && chmod 1777 /var/lib/svcmirror
# Without the arena limit, each thread's allocator keeps memory of its own.
ENV PATH=/opt/svcmirror/bin:$PATH \
    MALLOC_ARENA_MAX=2 \
    PYTHONDONTWRITEBYTECODE=1 \
    SVCMIRROR_LISTEN=:8080 \
    XDG_STATE_HOME=/var/lib/svcmirror
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["svcmirror"]
