# Another base must be Debian or Ubuntu, with Python 3.11 or later.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM $BASE AS runtime
# ssh refuses to run for a user who is not in /etc/passwd.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libvirt0 openssh-client python3 \
 && rm -r /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --shell /usr/sbin/nologin hotnode

FROM runtime AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      gcc libc6-dev libvirt-dev pkg-config python3-dev python3-venv
ENV PIP_NO_CACHE_DIR=1
COPY requirements.lock /src/
# On its own, so that a change to hotnode does not compile it again.
RUN python3 -m venv /opt/hotnode \
 && /opt/hotnode/bin/pip install --constraint /src/requirements.lock libvirt-python
COPY . /src
RUN /opt/hotnode/bin/pip install --constraint /src/requirements.lock '/src[libvirt]'

FROM runtime
COPY --from=build /opt/hotnode /opt/hotnode
ENV PATH=/opt/hotnode/bin:$PATH
USER 10001:10001
EXPOSE 8086 9086
ENTRYPOINT ["hotnode"]
CMD ["serve", "--config", "/etc/hotnode/config/hotnode.yaml"]
