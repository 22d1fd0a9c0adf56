version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: src/generated
    opt:
      - outputServices=grpc-js
      - env=node
      - importSuffix=.js
      - oneof=unions-value
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
      - annotateFilesWithVersion=false
