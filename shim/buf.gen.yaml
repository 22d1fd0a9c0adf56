version: v2
clean: true
inputs:
  - directory: ../proto
managed:
  enabled: true
  override:
    - file_option: go_package
      value: topofit.io/shim/internal/topofitv1
plugins:
  - local: [go, tool, protoc-gen-go]
    out: internal/topofitv1
    opt: module=topofit.io/shim/internal/topofitv1
  - local: [go, tool, protoc-gen-go-grpc]
    out: internal/topofitv1
    opt: module=topofit.io/shim/internal/topofitv1
