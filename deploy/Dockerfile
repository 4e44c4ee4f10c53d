# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg VERSION=1.0.0 -t datalayer/durable:1.0.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION

# Certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /src/bin/datalayer-durable /usr/local/bin/datalayer-durable
USER 65532:65532
EXPOSE 4406
ENTRYPOINT ["datalayer-durable"]
CMD ["serve"]
