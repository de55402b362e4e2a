# One image for every worker. Build it from the repository's root.
FROM python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 reknit \
    && install --directory --owner reknit /state /workspace

COPY deploy/requirements.txt /src/
RUN pip install --no-cache-dir --require-hashes --requirement /src/requirements.txt
COPY pyproject.toml README.md /src/
COPY shared /src/shared
COPY services /src/services
RUN pip install --no-cache-dir --no-deps /src

USER reknit
ENV REKNIT_HOME=/state XDG_CACHE_HOME=/state/cache REKNIT_WORKSPACE=/workspace
WORKDIR /workspace
ENTRYPOINT ["reknit"]
