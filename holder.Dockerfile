# The `sleeperImage` of image retention: a static BusyBox and nothing else.
ARG BASE=busybox:1.37.0-musl

FROM ${BASE} AS base

FROM scratch
COPY --from=base /bin/busybox /bin/busybox
COPY --from=base /bin/busybox /bin/cp
USER 65534:65534
