# kube-scheduler with the Topofit plugin. From the repository's root:
#   docker build -f deploy/scheduler.Dockerfile -t REGISTRY/topofit-scheduler:0.1.0 .
FROM golang:1.24 AS build
WORKDIR /shim
COPY shim/go.mod shim/go.sum ./
RUN go mod download
COPY shim .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -X k8s.io/component-base/version.gitVersion=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)+topofit" \
  -o topofit-scheduler ./cmd/topofit-scheduler

FROM gcr.io/distroless/static:nonroot
COPY --from=build /shim/topofit-scheduler /topofit-scheduler
USER 65532:65532
ENTRYPOINT ["/topofit-scheduler"]
