# docker build -f .ci/Dockerfile --target dev|builder|runtime .
ARG LLVM=19

# The toolchain alone. Mount a checkout at /repo.
FROM rust:1.95-bookworm AS dev
ARG LLVM
RUN apt-get update \
    && apt-get install -y --no-install-recommends "clang-$LLVM" "llvm-$LLVM-dev" "libclang-$LLVM-dev" \
        cmake g++ make \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /repo

# The installed tree, in /opt/coretrace.
FROM dev AS builder
COPY . .
RUN make install PREFIX=/opt/coretrace

FROM debian:bookworm-slim AS runtime
ARG LLVM
ARG VERSION=dev
ARG VCS_REF=unknown
LABEL org.opencontainers.image.title=CoreTrace \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.revision=$VCS_REF
# A mounted checkout belongs to another user, and git would refuse to list its files.
RUN apt-get update \
    && apt-get install -y --no-install-recommends "clang-$LLVM" ca-certificates cmake g++ git make ninja-build \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system --add safe.directory /workspace
COPY --from=builder /opt/coretrace /opt/coretrace
ENV PATH=/opt/coretrace/bin:$PATH
RUN coretrace-driver doctor
WORKDIR /workspace
ENTRYPOINT ["coretrace-driver"]
