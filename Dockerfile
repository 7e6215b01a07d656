# docs/tested.md says how much of this has been run.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gcc libc6-dev libvirt-dev pkg-config
COPY . /src
RUN python -m venv /opt/hotnode \
 && /opt/hotnode/bin/pip install --no-cache-dir --constraint /src/requirements.lock '/src[libvirt]'

FROM $BASE
# ssh refuses to run for a user who is not in /etc/passwd.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libvirt0 openssh-client \
 && rm -r /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --shell /usr/sbin/nologin hotnode
COPY --from=build /opt/hotnode /opt/hotnode
ENV PATH=/opt/hotnode/bin:$PATH
USER 10001:10001
EXPOSE 8086 9086
ENTRYPOINT ["hotnode"]
CMD ["serve", "--config", "/etc/hotnode/config/hotnode.yaml"]
