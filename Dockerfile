FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /out/mirrord ./cmd/mirrord && mkdir /out/empty

FROM scratch
COPY --from=build /out/mirrord /mirrord
COPY --from=build --chown=65532:65532 /out/empty /var/lib/mirrord
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["/mirrord"]
