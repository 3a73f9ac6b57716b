# A small image for CI jobs: nozzle and a shell.
#   docker build --build-arg VERSION="$(git describe --tags --always)" -t nozzle .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="$VERSION" && cmd/nozzle/packaging/notices.sh >THIRD_PARTY_NOTICES

FROM alpine:3.22
# Nozzle has its own SSH client. This one is for a ProxyCommand that runs ssh, as kubespray's for a bastion does.
RUN apk add --no-cache ca-certificates openssh-client
COPY --from=build /src/bin/nozzle /usr/local/bin/
COPY --from=build /src/LICENSE /src/THIRD_PARTY_NOTICES /usr/share/licenses/nozzle/
# No ENTRYPOINT: CI systems start a shell in the image.
CMD ["nozzle", "--help"]
