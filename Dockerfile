FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY manifests manifests
COPY plugins plugins
COPY scheduler scheduler
# pip compiles the bytecode, which a read-only root would otherwise redo at every start.
RUN python -m venv /opt/muster
RUN /opt/muster/bin/python -m pip install --no-cache-dir ".[cel]"

FROM python:3.12-slim
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
EXPOSE 10261
ENTRYPOINT ["/opt/muster/bin/muster"]
CMD ["run", "--listen=:10261"]
