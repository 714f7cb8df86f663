# Any image with python3 (3.11 or later) and its venv module. For a repeatable build, name it by digest.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ONLY_BINARY=:all: PIP_NO_DEPS=1
WORKDIR /src

# Two environments, so that neither pip nor the build backend reaches the final image.
COPY deploy/image/ ./
RUN python3 -m venv /opt/build \
 && python3 -m venv --without-pip /opt/ekshealth \
 && /opt/build/bin/pip install --quiet -r build-requirements.txt \
 && /opt/build/bin/pip --python /opt/ekshealth/bin/python install --quiet -r requirements.txt

COPY pyproject.toml README.md ./
COPY operator/ operator/
RUN /opt/build/bin/hatchling build --target wheel \
 && /opt/build/bin/pip --python /opt/ekshealth/bin/python install --quiet dist/*.whl \
 && /opt/build/bin/pip --python /opt/ekshealth/bin/python check

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=ekshealth \
      org.opencontainers.image.description="Finds, explains and repairs drift in Amazon EKS clusters"
COPY --from=build /opt/ekshealth /opt/ekshealth
ENV PATH=/opt/ekshealth/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# A number, so that the kubelet can enforce runAsNonRoot.
USER 65532:65532
EXPOSE 9750
ENTRYPOINT ["ekshealth"]
CMD ["run", "--listen=:9750"]
