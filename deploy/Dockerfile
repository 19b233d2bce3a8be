# One image for every role: gateway, worker, Redis and the CLI. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t hintfarm .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/hintfarm
WORKDIR /source
COPY requirements.lock ./
RUN /opt/hintfarm/bin/pip install --no-cache-dir --no-deps --require-hashes -r requirements.lock
# For the workers of an older compiler: --build-arg IREE_VERSION=3.13.0
ARG IREE_VERSION=""
RUN [ -z "$IREE_VERSION" ] || /opt/hintfarm/bin/pip install --no-cache-dir --no-deps "iree-base-compiler==$IREE_VERSION"
COPY pyproject.toml README.md LICENSE ./
COPY cli cli
COPY client client
COPY core core
COPY gateway gateway
COPY pipelines pipelines
COPY runtime runtime
COPY store store
COPY workers workers
RUN /opt/hintfarm/bin/pip install --no-cache-dir --no-deps . && /opt/hintfarm/bin/pip check

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home hintfarm \
    && install -d -o hintfarm -g hintfarm /blobs /data /scratch
COPY --from=build /opt/hintfarm /opt/hintfarm
ENV PATH=/opt/hintfarm/bin:$PATH
USER 10001:10001
WORKDIR /home/hintfarm
EXPOSE 7411 7412
# tini passes signals on and reaps the processes of a compile that was killed.
ENTRYPOINT ["tini", "--"]
CMD ["hintfarm", "--help"]
