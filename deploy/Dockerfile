# From the top of the repository: docker build -f deploy/Dockerfile -t REGISTRY/kube-reprieve:0.2.0 .
FROM python:3.11-slim AS build

COPY pyproject.toml constraints.txt README.md /opt/source/
COPY extender /opt/source/extender
COPY kube_reprieve /opt/source/kube_reprieve
COPY scoring /opt/source/scoring
RUN python3 -m venv /opt/reprieve \
    && /opt/reprieve/bin/pip install --no-cache-dir --no-compile --constraint /opt/source/constraints.txt /opt/source \
    && /opt/reprieve/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim

COPY --from=build /opt/reprieve /opt/reprieve
# A cached kernel is loaded only on the CPU model that it was compiled for, unless that is "generic".
ENV PATH=/opt/reprieve/bin:$PATH NUMBA_CACHE_DIR=/opt/reprieve/cache NUMBA_CPU_NAME=generic
# kubernetes-asyncio looks up the home folder on import, and the user has no entry in /etc/passwd.
ENV HOME=/
# This compiles every kernel, and only those Python modules that the server imports.
# The kernel cache is executable code, so only root may write to it.
RUN reprieve demo

# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["reprieve"]
CMD ["serve"]
