# One image for every worker. Build it from the repository's root.
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 reknit \
    && install --directory --owner reknit /state /workspace

COPY deploy/gitconfig /etc/gitconfig
COPY deploy/requirements.txt /src/
COPY deploy/extras /src/extras
RUN cat /src/requirements.txt /src/extras/*.txt >/src/all.txt \
    && pip install --no-cache-dir --require-hashes --requirement /src/all.txt
COPY pyproject.toml README.md /src/
COPY shared /src/shared
COPY services /src/services
RUN pip install --no-cache-dir --no-deps /src

# What your project's gates and coder need. Compose takes these from .env.
ARG APT_PACKAGES=""
ARG PIP_PACKAGES="pytest"
ARG NPM_PACKAGES=""
COPY deploy/install-tools /src/
RUN /src/install-tools /opt/tools

USER reknit
ENV PATH=/opt/tools/bin:$PATH
ENV REKNIT_HOME=/state XDG_CACHE_HOME=/state/cache REKNIT_WORKSPACE=/workspace
WORKDIR /workspace
ENTRYPOINT ["reknit"]
