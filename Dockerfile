# Any image with Python 3.11 or later, its venv module, glibc and libstdc++.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY manifests manifests
COPY plugins plugins
COPY scheduler scheduler
# pip compiles the bytecode, which a read-only root would otherwise redo at every start.
RUN python -m venv /opt/muster
RUN /opt/muster/bin/python -m pip install --no-cache-dir ".[cel]"

FROM ${BASE}
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
# A base that lacks a library fails here, and not in the cluster.
RUN /opt/muster/bin/python -c "import muster.app, numpy"
EXPOSE 10261
ENTRYPOINT ["/opt/muster/bin/muster"]
CMD ["run", "--listen=:10261"]
