# From the repository root: docker build -f cluster/Dockerfile -t taxograft:0.5.0 .
# PyPI's torch depends on the CUDA libraries, so this one image serves CPU and GPU nodes.
FROM python:3.14-slim-trixie

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv==0.14.1

# The target is the system Python: a login shell resets PATH, and would not find a virtual environment.
RUN --mount=type=bind,target=/source,rw \
    UV_PROJECT_ENVIRONMENT=/usr/local uv sync --project /source --locked --extra cluster \
    --no-dev --no-editable --inexact --compile-bytecode --no-cache

# Kubernetes can verify `runAsNonRoot` only for a numeric user.
RUN useradd --create-home --uid 1000 taxograft
USER 1000
WORKDIR /home/taxograft
ENV RAY_USAGE_STATS_ENABLED=0
# GKE mounts the GPU driver's libraries here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# With the encoders in the image, no node downloads one at the start of a job. They are the default, the
# second model of `--preset best`, and the one that is selected for a taxonomy that is not in English.
ARG ENCODERS="sentence-transformers/all-mpnet-base-v2 \
    sentence-transformers/all-MiniLM-L6-v2 \
    sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RUN python - $ENCODERS <<PYTHON
import sys
from taxograft.model.text.encoder_source import EncoderSource
for name in sys.argv[1:]:
    EncoderSource.from_name(name)
PYTHON
